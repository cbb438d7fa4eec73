"""Has the real framework load an output in a child process, and compares what it finds."""

import json
import subprocess
import sys
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import WriteFailed
from explorer.core.progress import Progress
from explorer.core.resources import resource
from explorer.core.tensor import Encoded
from explorer.core.tree import is_within
from explorer.formats.containers.nested import nested_paths
from explorer.formats.pytorch.safe_globals import rejected_names
from explorer.output.planning.plan import OutputFile
from explorer.output.targets import PADDLE, SAFETENSORS, TORCH

# paddle.load runs whatever a pickle names, so it is given only files that name nothing but these.
_HARMLESS_IN_PADDLE = {
    *(f"numpy.{core}.multiarray.{name}" for core in ("core", "_core") for name in ("_reconstruct", "scalar")),
    *("numpy.ndarray", "numpy.dtype", "builtins.tuple", "collections.OrderedDict", "_codecs.encode"),
}
_MISSING_MODULE = 3


def failed(file: OutputFile, cause: str) -> WriteFailed:
    return WriteFailed(f"{file.path.name} failed its check and was discarded: {cause}")


class Load(NamedTuple):
    file: OutputFile
    path: Path
    # How the verification script loads it; None if no loader could do so without running code.
    loader: str | None
    # Of each tensor that the script can hash too, by path.
    hashes: dict[str, str]


def for_framework(file: OutputFile, written: Checkpoint, found: dict[str, str]) -> Load:
    loader: str | None = "numpy"
    if file.target is TORCH:
        loader = "torch-inert" if rejected_names(written.root) else "torch"
    elif file.target is PADDLE:
        loader = "paddle" if written.names <= _HARMLESS_IN_PADDLE else None
    elif file.target is SAFETENSORS:
        loader = "safetensors-paddle" if written.format.framework == "paddle" else "safetensors-torch"
    # Sparse and quantized tensors are loaded, but not compared.
    plain = (path for path, tensor in written.tensors if not isinstance(tensor, Encoded))
    # A framework loads a nested file as bytes.
    nested = nested_paths(written.index)
    loaded = (path for path in plain if not any(is_within(path, place) for place in nested))
    whole = {path: found[path] for path in loaded if "(arguments)" not in path}
    return Load(file, Path(str(written.path)), loader, whole)


def load_with_framework(loads: list[Load], python: str | None, progress: Progress) -> str:
    if any(one.loader is None for one in loads):
        return "Not loaded with Paddle: the file holds objects whose code paddle.load would run."
    if python is None and getattr(sys, "frozen", False):
        return "Not loaded with the framework: name a Python that has it (--python)."
    request = json.dumps([[one.loader, str(one.path)] for one in loads])
    status, output, errors = _run(
        [python or sys.executable, str(resource("verify/load_output.py"))], request, progress
    )
    cause = (errors.strip().splitlines() or [f"it ended with status {status}"])[-1]
    if status == _MISSING_MODULE and python is None:
        return f"Not loaded with the framework: {cause} Name a Python that has it (--python)."
    try:
        answer = json.loads(output.splitlines()[-1]) if status == 0 else None
    except (ValueError, IndexError):
        answer = None
    if not isinstance(answer, dict):
        raise failed(loads[0].file, f"{python or 'the framework'} could not load it: {cause}")
    framework = answer["framework"]
    by_name = sum(
        _compare(one, loaded, framework) for one, loaded in zip(loads, answer["hashes"], strict=True)
    )
    return _in_words(loads, by_name, framework)


def _compare(load: Load, loaded: list[tuple[str | None, str]], framework: str) -> int:
    """Returns how many tensors were found under their own paths. Those inside objects have none."""
    # Keys such as 0 and "0" are spelled alike, so their paths tell nothing.
    uses = Counter(path for path, _ in loaded)
    named = {path: digest for path, digest in loaded if path is not None and uses[path] == 1}
    anywhere = {digest for _, digest in loaded}
    if wrong := [
        path
        for path, digest in load.hashes.items()
        if (named[path] != digest if path in named else digest not in anywhere)
    ]:
        raise failed(load.file, f"{framework} loads other values for {text.some(wrong)}.")
    return len(named.keys() & load.hashes.keys())


def _in_words(loads: list[Load], by_name: int, framework: str) -> str:
    total = sum(len(one.file.index.tensors) for one in loads)
    compared = sum(len(one.hashes) for one in loads)
    if not compared:
        said = [f"{framework} loaded it, but none of its values were compared there."]
    elif compared < total:
        said = [
            f"{framework} loaded it with the same values in {compared:,} of its {total:,} tensors. "
            "The others, such as sparse and quantized ones, were not compared there."
        ]
    else:
        said = [f"{framework} loaded it with the same values in its {text.counted(total, 'tensor')}."]
    if by_name < compared:
        said.append(f"It matched {text.counted(compared - by_name, 'tensor')} by value alone, not by name.")
    if any(one.loader == "torch-inert" for one in loads):
        said.append("It used stand-ins for the file's own classes.")
    return " ".join(said)


def _run(command: list[str], request: str, progress: Progress) -> tuple[int, str, str]:
    pipe = subprocess.PIPE
    try:
        child = subprocess.Popen(
            command,
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            text=True,
            errors="replace",
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
    except OSError as error:
        raise WriteFailed(f"Cannot run {command[0]}: {error.strerror}. Nothing was written.") from None
    with child:
        try:
            unsent: str | None = request
            while True:
                try:
                    output, errors = child.communicate(unsent, timeout=0.1)
                    return child.returncode, output, errors
                except subprocess.TimeoutExpired:
                    unsent = None
                    progress.check()
        finally:
            child.kill()
