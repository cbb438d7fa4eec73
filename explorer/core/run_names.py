"""What to call a checkpoint, when most files are named model.safetensors or epoch_3.pth."""

import re
from collections.abc import Sequence
from pathlib import Path

from explorer.core.paths import Location

_SUFFIXES = {
    *("safetensors", "bin", "pt", "pth", "ckpt", "pdparams", "pdopt", "npz"),
    *("tar", "index", "json", "yaml", "fp16", "bf16"),
}
# Without their suffixes: files that stand for their folder.
_NAMELESS_FILES = {
    *(
        "model",
        "pytorch_model",
        "diffusion_pytorch_model",
        "adapter_model",
        "model_state",
        "lora_model_state",
    ),
    *("model_index", "latest", "ckpt", ".metadata"),
}
# Folders that lie between a run and its files, with those of the Hugging Face cache and of its URLs.
_NAMELESS_FOLDERS = {
    "checkpoint",
    "checkpoints",
    "ckpt",
    "ckpts",
    "weights",
    "saves",
    "snapshots",
    "resolve",
    "main",
}
_COMMIT_DIGITS = 40
# Words that tell a save, or a part of one, from the others of its run, but not one run from another.
_WITHIN_A_RUN = {
    *(
        "checkpoint",
        "ckpt",
        "epoch",
        "global",
        "step",
        "iter",
        "version",
        "save",
        "last",
        "latest",
        "best",
        "final",
    ),
    *("model", "weights", "net", "ema", "pytorch", "of", "val", "loss", "acc", "optimizer", "scheduler"),
    *("unet", "vae", "transformer", "text", "encoder"),
}
# Where files of any origin end up.
_ANYONES_FOLDERS = {"downloads", "desktop", "documents", "tmp", "temp", "下载", "桌面"}


def run_name(path: Location) -> str:
    """Such as SmolLM2-135M for its model.safetensors, or resnet18/epoch_3.pth. It reads nothing."""
    *folders, name = _steps(path)
    stands_for_folder = _bare(name).lower() in _NAMELESS_FILES or _is_nameless_folder(name)
    if not stands_for_folder and not _is_within_a_run(name):
        return _without_cache_prefix(name)
    found: list[str] = []
    for folder in reversed(folders):
        if folder.lower() in _ANYONES_FOLDERS or folder.endswith(":"):
            break
        if not _is_nameless_folder(folder):
            found.insert(0, _without_cache_prefix(folder))
            if not _is_within_a_run(folder):
                break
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
    bare = [_bare(name) for name in names]
    return bare if len(set(bare)) == len(set(names)) else names


def _steps(path: Location) -> list[str]:
    whole: Location = path.absolute()
    folder = whole.parent.as_posix() if isinstance(whole, Path) else f"{whole.host}/{whole.parent.path}"
    return [*filter(None, folder.split("/")), whole.name]


def _bare(name: str) -> str:
    stem, _, suffix = name.rpartition(".")
    return _bare(stem) if stem and suffix.lower() in _SUFFIXES else name


def _is_nameless_folder(name: str) -> bool:
    return name.lower() in _NAMELESS_FOLDERS or (len(name) == _COMMIT_DIGITS and name.isalnum())


def _is_within_a_run(name: str) -> bool:
    return _WITHIN_A_RUN.issuperset(re.findall(r"[^\W\d_]+", _bare(name).lower()))


def _without_cache_prefix(folder: str) -> str:
    return folder.rpartition("--")[2] if folder.startswith("models--") else folder


def _telling_tail(path: Location, others: list[Location]) -> str:
    own = _steps(path)
    for length in range(2, len(own)):
        if all(_steps(other)[-length:] != own[-length:] for other in others):
            return "/".join(own[-length:])
    return str(path)
