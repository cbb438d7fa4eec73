"""What to call a checkpoint, when most files are named model.safetensors or epoch_3.pth."""

import re
from collections.abc import Sequence
from pathlib import Path

from explorer.core.paths import Location

_SUFFIX = r"(\.(safetensors|bin|pt|pth|ckpt|pdparams|pdopt|npz|tar|index|json|yaml|fp16|bf16))*"
_MODEL = r"(pytorch_|diffusion_pytorch_|adapter_|lora_)?model(_state|_index)?"
# Files that stand for their folder.
_NAMELESS_FILE = rf"(?i)({_MODEL}|latest|ckpt){_SUFFIX}|\.metadata"
# Folders that lie between a run and its files, with those of the Hugging Face cache and of its URLs.
_NAMELESS_FOLDER = r"(?i)checkpoints?|ckpts?|weights|saves?|snapshots|resolve|main|[0-9a-f]{40}"
# Names that tell a save, or a part of one, from the others of its run, but not one run from another.
_WITHIN_A_RUN = (
    r"(?i)(checkpoint|ckpt|epoch|global|step|iter|version|save|model|weights|net|last|latest|best|final|ema|of|"
    rf"val|loss|acc|pytorch|optimizer|scheduler|unet|vae|transformer|text|encoder|[-_=+.\d])+{_SUFFIX}"
)
# Where files of any origin end up.
_ANYONES_FOLDER = r"(?i)downloads|desktop|documents|te?mp|下载|桌面|[a-z]:"


def run_name(path: Location) -> str:
    """Such as SmolLM2-135M for its model.safetensors, or resnet18/epoch_3.pth. It reads nothing."""
    *folders, name = _steps(path)
    if not re.fullmatch(_NAMELESS_FILE, name) and not _needs_its_folder(name):
        return _without_cache_prefix(name)
    found: list[str] = []
    for folder in reversed(folders):
        if re.fullmatch(_ANYONES_FOLDER, folder):
            break
        if not re.fullmatch(_NAMELESS_FOLDER, folder):
            found.insert(0, _without_cache_prefix(folder))
            if not _needs_its_folder(folder):
                break
    stands_for_folder = re.fullmatch(_NAMELESS_FILE, name) or re.fullmatch(_NAMELESS_FOLDER, name)
    return "/".join(found if found and stands_for_folder else [*found, name])


def distinct_names(paths: Sequence[Location]) -> list[str]:
    """Their run names. Where two of those are alike, as much of each path as tells them apart."""
    names = {path: run_name(path) for path in paths}
    return [
        _telling_tail(path, twins)
        if (twins := [other for other in names if other != path and names[other] == names[path]])
        else names[path]
        for path in paths
    ]


def short_names(paths: Sequence[Location]) -> list[str]:
    """For checkpoints that are shown together: without the run and the suffix that all of them share."""
    steps = [name.split("/") for name in distinct_names(paths)]
    while all(len(own) > 1 for own in steps) and len({own[0] for own in steps}) == 1:
        steps = [own[1:] for own in steps]
    names = ["/".join(own) for own in steps]
    bare = [re.sub(rf"(?<=.){_SUFFIX}$", "", name) for name in names]
    return bare if len(set(bare)) == len(set(names)) else names


def _steps(path: Location) -> list[str]:
    whole: Location = path.absolute()
    folder = whole.parent.as_posix() if isinstance(whole, Path) else f"{whole.host}/{whole.parent.path}"
    return [*filter(None, folder.split("/")), whole.name]


def _needs_its_folder(name: str) -> bool:
    return bool(re.fullmatch(_WITHIN_A_RUN, name) or re.fullmatch(_NAMELESS_FOLDER, name))


def _without_cache_prefix(folder: str) -> str:
    return re.sub(r"^models--(.+?--)?", "", folder)


def _telling_tail(path: Location, others: list[Location]) -> str:
    own = _steps(path)
    for length in range(2, len(own)):
        if all(_steps(other)[-length:] != own[-length:] for other in others):
            return "/".join(own[-length:])
    return str(path)
