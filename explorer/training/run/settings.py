"""The settings that go with a checkpoint but are no part of its tree: configs, arguments and metadata."""

import re
from pathlib import Path
from typing import Any, NamedTuple

from explorer.core.account import Content
from explorer.core.checkpoint import Checkpoint, per_checkpoint
from explorer.core.errors import Unreachable, Unreadable
from explorer.core.messages import tr
from explorer.core.paths import Location
from explorer.core.tree import join
from explorer.formats.metadata_keys import COPIED_MASTERS, INFERRED_STATE, ROUND_TRIP_KEY
from explorer.storage.locations import has_file
from explorer.training.values.secrets import without_secrets

CONFIG = "config.json"
ADAPTER_CONFIG = "adapter_config.json"
TRAINING_ARGUMENTS = "training_args.bin"
METADATA = "(metadata)"

_DEEPSPEED_CONFIG = "(ds_config).json"
_SETTINGS_FILE = (
    r"(?i).*(config|args|params|model_index)[^/]*(?<!\.index)\.(json|ya?ml)|(.*/)?training_args\.bin"
)
# A folder may hold a sweep's thousands of configs. Those past this many stay side data.
_MAX_FILES = 64
_OF_A_MODEL = (CONFIG, "generation_config.json")
# A library gives these names to its files, and looks for the settings beside them. Any other file may have
# come to lie beside a config by chance.
_BESIDE = {
    **dict.fromkeys(("model", "pytorch_model", "diffusion_pytorch_model"), _OF_A_MODEL),
    **dict.fromkeys(("model_state", "lora_model_state"), (*_OF_A_MODEL, TRAINING_ARGUMENTS)),
    "adapter_model": (ADAPTER_CONFIG,),
    **dict.fromkeys(("optimizer", "scheduler"), (CONFIG, ADAPTER_CONFIG, TRAINING_ARGUMENTS)),
}
# What may follow such a name: a variant such as .fp16, a shard's number, and the suffix.
_REST_OF_NAME = r"(\.\w+)?(-\d+-of-\d+)?(\.\w+)?\.(safetensors|bin|pt|pdparams|pdopt)(\.index(\.\w+)?\.json)?"
_OWN_METADATA = (ROUND_TRIP_KEY, INFERRED_STATE, COPIED_MASTERS)


class Settings(NamedTuple):
    """One file of settings, or the metadata of one file of weights."""

    # Its path from the checkpoint's folder, such as unet/config.json.
    name: str
    # What JSON could hold. Secrets are still among them, and nobody may change them.
    values: dict[str, Any]
    # Why the file could not be read, in whole sentences. It then has no values.
    problem: str | None = None
    # The classes and functions that it names, if it is a pickle.
    names: frozenset[str] = frozenset()


def settings_in(checkpoint: Checkpoint, name: str) -> dict[str, Any]:
    """The values of one file. It is empty if the file is absent or damaged."""
    found = settings_file(checkpoint, name)
    return found.values if found else {}


def settings_file(checkpoint: Checkpoint, name: str) -> Settings | None:
    """Reads only this file, and only once. None if the checkpoint has no such file."""
    known = _read_so_far(checkpoint)
    if name not in known:
        known[name] = _read(checkpoint, name)
    return known[name]


def all_settings(checkpoint: Checkpoint) -> list[Settings]:
    """Every file of settings, and then the metadata."""
    names = sorted(_own_files(checkpoint), key=lambda name: name.count("/"))[:_MAX_FILES]
    # On a server, looking beside a lone file would double the requests of a listing.
    if isinstance(checkpoint.path, Path):
        names += _names_beside(checkpoint)
    files = (settings_file(checkpoint, name) for name in dict.fromkeys(names))
    return [*filter(None, files), *_metadata(checkpoint)]


def shown_settings(checkpoint: Checkpoint) -> list[Settings]:
    """All of them, without their secrets."""
    return [one._replace(values=without_secrets(one.values)) for one in all_settings(checkpoint)]


def why_read_only(name: str) -> str:
    """`name` is that of a `Settings`."""
    if name.endswith(METADATA):
        return tr("Metadata is shown, but not edited. Saving keeps it as it is.")
    if name.endswith((TRAINING_ARGUMENTS, _DEEPSPEED_CONFIG)):
        return tr(
            "{name} only records how the run was set up, and a resume does not read it. Make the change in "
            "your script or its config.",
            name=name,
        )
    return tr("{name} is shown, but not edited. Change it in a text editor.", name=name)


@per_checkpoint
def _read_so_far(checkpoint: Checkpoint) -> dict[str, Settings | None]:
    return {}


@per_checkpoint
def _own_files(checkpoint: Checkpoint) -> dict[str, Content]:
    found = {one.name: one.content for one in checkpoint.side_data}
    found |= {one.name: one.content for one in checkpoint.unread if one.content is not None}
    return {name: found[name] for name in sorted(found) if re.fullmatch(_SETTINGS_FILE, name)}


def _names_beside(checkpoint: Checkpoint) -> list[str]:
    if checkpoint.folder:
        return []
    names: list[str] = []
    for part in checkpoint.parts_or_whole:
        stem = part.name.partition(".")[0].partition("-")[0]
        is_beside = stem in _BESIDE and part.path.parent == checkpoint.path.parent
        if is_beside and re.fullmatch(_REST_OF_NAME, part.name.removeprefix(stem)):
            names += _BESIDE[stem]
    return names


def _read(checkpoint: Checkpoint, name: str) -> Settings | None:
    content = _own_files(checkpoint).get(name)
    if content is None and name in _names_beside(checkpoint):
        content = _if_present(checkpoint.path.parent / name)
    if content is None:
        return None
    from explorer.training.run.settings_values import read_values

    try:
        values, names = read_values(name, content)
    except (Unreadable, Unreachable) as error:
        return Settings(name, {}, str(error))
    return Settings(name, values, names=names)


def _if_present(path: Location) -> Location | None:
    try:
        return path if has_file(path) else None
    except (OSError, Unreadable, Unreachable):
        return None


def _metadata(checkpoint: Checkpoint) -> list[Settings]:
    found = []
    for holder, part in (checkpoint.parts or {"": checkpoint}).items():
        texts = {key: value for key, value in part.metadata.items() if key not in _OWN_METADATA}
        # Nearly every file has a format, which alone says no more than the summary does.
        if texts.keys() - {"format"}:
            from explorer.training.run.settings_values import parsed_texts

            found.append(Settings(join(holder, METADATA), parsed_texts(texts)))
    return found
