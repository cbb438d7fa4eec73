"""Opens diffusers' folders that have a subfolder for each model: pipelines, and checkpoints of training."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from explorer.core import text
from explorer.core.account import Unread
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import Unreadable
from explorer.core.messages import sentences, tr
from explorer.core.paths import Location, inside
from explorer.formats.failures import Damaged, Unsupported
from explorer.formats.folders.folder import Folder, Opener
from explorer.formats.folders.hugging_face.specs import MODEL_INDEX, PIPELINE
from explorer.formats.folders.hugging_face.variants import (
    PLAIN,
    chosen_of,
    passed_over,
    variants_in,
    which_variant,
)
from explorer.formats.folders.other_files import with_other_files
from explorer.formats.folders.parts import open_parts
from explorer.formats.folders.specs import SHARD_NAME
from explorer.formats.folders.trainer_files import MODEL_CONFIG, MODEL_INDEX_START, WEIGHTS_FILES
from explorer.formats.json_files import fields_in_json
from explorer.storage.locations import has_file, is_folder, is_unlisted, listing

_USUAL_MODELS = r"(unet|transformer|controlnet|text_encoder)(_ema)?"


def has_weights(class_name: str) -> bool:
    return (
        re.search("Scheduler|Tokenizer(Fast)?$|Processor|FeatureExtractor|Guidance|Backend$", class_name)
        is None
    )


def components_of(model_index: object) -> dict[str, str]:
    """The class of each, by the name of its subfolder."""
    if not isinstance(model_index, dict):
        return {}
    return {
        name: entry[1]
        for name, entry in model_index.items()
        if type(entry) is list and len(entry) == 2 and all(type(word) is str for word in entry)
        if not name.startswith("_")
    }


def open_pipeline(folder: Location, open_path: Opener, variant: str = PLAIN) -> Checkpoint:
    components = components_of(fields_in_json(folder / MODEL_INDEX))
    found: dict[str, dict[str, Location]] = {}
    unread: list[Unread] = []
    for name, kind in components.items():
        subfolder = inside(folder, name, MODEL_INDEX)
        is_model = has_weights(kind)
        is_there = is_folder(subfolder) or is_unlisted(subfolder)
        if subfolder.name != name:
            raise Damaged(tr("{index} lists {name}, which is no subfolder.", index=MODEL_INDEX, name=name))
        if not is_there:
            reason = tr("{index} lists {name}, but the folder lacks it.", index=MODEL_INDEX, name=name)
            unread.append(Unread(f"{name}/", reason, needed=is_model))
        elif is_model and (variants := variants_in(subfolder, variant)):
            found[name] = variants
        elif is_model:
            unread += _without_weights(subfolder)
    if not found:
        problem = tr(
            "{folder} has a {index}, but no weights that can be read.", folder=folder, index=MODEL_INDEX
        )
        raise Unreadable(sentences(problem, *(one.reason for one in unread[:1])))
    if variant and not any(variant in variants for variants in found.values()):
        raise Unsupported(tr("{folder} has no {variant} variant.", folder=folder, variant=variant))
    chosen = {name: _chosen(folder, name, variants, variant) for name, variants in found.items()}
    unread += (one for name in found for one in passed_over(found[name], chosen[name], f"{name}/"))
    whole = open_parts(folder, PIPELINE, chosen, open_path)
    return replace(whole, unread=(*whole.unread, *unread))


def open_by_index(index: Location, open_path: Opener) -> Checkpoint:
    """`index` is the pipeline's model_index.json, or stands for it in a variant: model_index.fp16.json."""
    folder = index.absolute().parent
    variant = index.name.removeprefix(MODEL_INDEX_START).removesuffix("json").rstrip(".")
    if not has_file(folder / MODEL_INDEX):
        raise Unreadable(tr("{folder} has no {index}.", folder=folder, index=MODEL_INDEX))
    if not variant:
        return open_path(folder)
    return replace(with_other_files(open_pipeline(folder, open_path, variant), folder), path=index.absolute())


def _chosen(folder: Location, name: str, variants: dict[str, Location], wanted: str) -> Location:
    if chosen := chosen_of(variants, wanted):
        return chosen
    names = [str(folder / f"model_index.{variant}.json") for variant in variants]
    advice = tr("Open the pipeline in the one that you mean, by its name: {names}.", names=text.listed(names))
    raise Unsupported(sentences(which_variant(folder / name, variants), advice))


def _without_weights(subfolder: Location) -> Iterator[Unread]:
    """Weights of another kind, such as ONNX, are named with the folder's other files."""
    names = [path.name for path in listing(subfolder) if not path.name.startswith(".")]
    if any(map(SHARD_NAME.search, names)):
        reason = tr("{name} has shards, but not the index that lists them.", name=subfolder.name)
        yield Unread(f"{subfolder.name}/", reason, needed=True)
    elif all(name.endswith((".json", ".py", ".md")) for name in names):
        yield Unread(f"{subfolder.name}/", tr("{name} has no weights.", name=subfolder.name), needed=True)


def models_in_subfolders(folder: Folder) -> dict[str, Location]:
    """Those that a script's hook saved with save_pretrained, such as unet and unet_ema."""
    has_own = any(path.name in WEIGHTS_FILES for path in folder.parts)
    found = {}
    for path in folder.listed:
        # Asking a server takes a request for each name.
        may_be_folder = isinstance(path, Path) or not path.suffix
        if not may_be_folder or re.match(r"\.|checkpoint[-_]\d+$", path.name) or not is_folder(path):
            continue
        try:
            weights = chosen_of(variants_in(path))
        except Unreadable:  # It is named with the folder's other files.
            continue
        if weights and (not has_own or weights.name.startswith("diffusion_")):
            found[path.name] = weights
        elif not weights and re.fullmatch(_USUAL_MODELS, path.name) and has_file(path / MODEL_CONFIG):
            found[path.name] = _expected_in(path)
    return found


def _expected_in(subfolder: Location) -> Location:
    """What to open where a model's weights were not found, so that the error says what it lacks."""
    has_shards = any(SHARD_NAME.search(path.name) for path in listing(subfolder))
    return subfolder if has_shards else subfolder / "diffusion_pytorch_model.safetensors"
