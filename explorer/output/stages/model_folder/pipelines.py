"""Plans what a diffusers pipeline has besides its models: its index, schedulers and tokenizers."""

from collections.abc import Collection
from pathlib import Path

from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.messages import tr
from explorer.core.paths import Location
from explorer.formats.folders.hugging_face.diffusers import components_of, has_weights
from explorer.formats.folders.hugging_face.specs import MODEL_INDEX
from explorer.output.stages.model_folder.model import SideFiles
from explorer.output.stages.model_folder.source_files import entries_of, files_to_carry, read_config
from explorer.storage.locations import is_file, is_folder, is_unlisted


def rest_of_pipeline(source: Checkpoint, written: Collection[str], out: Path) -> tuple[SideFiles, list[str]]:
    """The files by where they go, and the warnings. `written` names the models that the output has."""
    assert source.folder is not None
    index = read_config(source.folder / MODEL_INDEX)
    files: SideFiles = {out / MODEL_INDEX: source.folder / MODEL_INDEX}
    files |= {out / name: path for name, path in files_to_carry(source.folder, with_code=True).items()}
    lacking, warnings = [], []
    for name, kind in components_of(index).items():
        if name not in source.parts:
            found = [] if has_weights(kind) else _files_in(source.folder / name)
            files |= {out / name / path.name: path for path in found}
            if not found:
                lacking.append(name)
    if dropped := [name for name in source.parts if name not in written]:
        files[out / MODEL_INDEX] = index | {name: [None, None] for name in dropped}
        warnings.append(
            tr(
                "{index} says that the pipeline has no {names}. It loads only if it can do without.",
                index=MODEL_INDEX,
                names=text.listed(dropped),
            )
        )
    if lacking:
        warnings.append(
            tr(
                "The output lacks {names}, which could not be read, so from_pretrained will not load it.",
                names=text.listed(lacking),
            )
        )
    return files, warnings


def _files_in(folder: Location) -> list[Location]:
    can_be_searched = is_folder(folder) or is_unlisted(folder)
    return list(filter(is_file, entries_of(folder))) if can_be_searched else []
