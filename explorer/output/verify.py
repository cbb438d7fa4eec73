"""Checks an output before it takes its name: always against the plan, and on request value by value."""

import json
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from explorer.analysis.hashing import hashes
from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import Unreadable, WriteFailed
from explorer.core.progress import Progress
from explorer.core.resources import resource
from explorer.core.tensor import Encoded, Storage, StoredTensor, Tensor
from explorer.formats.detect import open_file
from explorer.formats.pytorch.safe_globals import rejected_names
from explorer.output.plan import OutputFile, Plan
from explorer.output.targets import CSV, PADDLE, SAFETENSORS, TORCH

# paddle.load runs whatever a pickle names, so it is given only files that name nothing but these.
_HARMLESS_IN_PADDLE = {
    *(f"numpy.{core}.multiarray.{name}" for core in ("core", "_core") for name in ("_reconstruct", "scalar")),
    *("numpy.ndarray", "numpy.dtype", "builtins.tuple", "collections.OrderedDict", "_codecs.encode"),
}
_MISSING_MODULE = 3
_ALWAYS_CHECKED_BYTES = 64 << 20


def check(
    plan: Plan, staged: list[tuple[OutputFile, Path]], progress: Progress, thorough: bool, python: str | None
) -> list[str]:
    """What was checked, in words. Raises if anything is off."""
    staged = [
        (file, path) for file, path in staged if file.target.holds != "other" and file.target is not CSV
    ]
    if not staged:
        return []
    count = text.counted(sum(len(file.index.tensors) for file, _ in staged), "tensor")
    checks = [f"Reopened the output: the names, shapes and dtypes of its {count} match the plan."]
    to_load = []
    for file, path in staged:
        with _reopened(file, path) as written:
            _compare_index(file, written)
            if thorough:
                to_load.append(_for_framework(file, written, _compare_values(file, written, progress)))
    if thorough:
        checks.append("Compared every value with the source.")
        checks.append(_load_with_framework(to_load, python, progress))
    if plan.converts:
        checks.append("Equal files cannot prove equal model code: compare the two models' outputs once.")
    return checks


def check_sources(plan: Plan) -> None:
    """Fails on a stored checksum of any record that was used, unless only a small part of it was."""
    used: dict[Storage, int] = defaultdict(int)
    pending = [tensor for file in plan.files for _, tensor in file.index.tensors]
    used.update({storage: storage.nbytes for file in plan.files for _, storage in file.index.storages})
    while pending:
        tensor = pending.pop()
        if isinstance(tensor, StoredTensor):
            used[tensor.storage] += tensor.nbytes
        else:
            pending += tensor.parts
    for storage, nbytes in used.items():
        if 2 * nbytes >= storage.nbytes or storage.nbytes <= _ALWAYS_CHECKED_BYTES:
            storage.source.verify()


def _failed(file: OutputFile, cause: str) -> WriteFailed:
    return WriteFailed(f"{file.path.name} failed its check and was discarded: {cause}")


def _reopened(file: OutputFile, path: Path) -> Checkpoint:
    try:
        written = open_file(path)
    except Unreadable as error:
        raise _failed(file, str(error)) from None
    if written.cut_short:
        raise _failed(file, "it is cut short.")
    return written


def _compare_index(file: OutputFile, written: Checkpoint) -> None:
    def described(tensors: list[tuple[str, Tensor]]) -> list[tuple[str, tuple[int, ...], str]]:
        return [(path, tensor.shape, tensor.dtype.name) for path, tensor in tensors]

    planned, found = described(file.index.tensors), described(written.tensors)
    if planned != found:
        raise _failed(
            file,
            f"it differs from the plan at {text.some([entry[0] for entry in set(planned) ^ set(found)])}.",
        )


def _compare_values(file: OutputFile, written: Checkpoint, progress: Progress) -> dict[str, str]:
    """The hash of each tensor, by path."""
    expected, found = (
        hashes([tensor for _, tensor in side], progress) for side in (file.index.tensors, written.tensors)
    )
    paths = [path for path, _ in written.tensors]
    if wrong := [path for path, a, b in zip(paths, expected, found, strict=True) if a != b]:
        raise _failed(file, f"the values of {text.some(wrong)} differ from the source.")
    return dict(zip(paths, found, strict=True))


class _Load(NamedTuple):
    file: OutputFile
    path: Path
    # How the verification script loads it; None if no loader could do so without running code.
    loader: str | None
    hashes: dict[str, str]


def _for_framework(file: OutputFile, written: Checkpoint, found: dict[str, str]) -> _Load:
    loader: str | None = "numpy"
    if file.target is TORCH:
        loader = "torch-inert" if rejected_names(written.root) else "torch"
    elif file.target is PADDLE:
        loader = "paddle" if written.names <= _HARMLESS_IN_PADDLE else None
    elif file.target is SAFETENSORS:
        loader = "safetensors-paddle" if written.format.framework == "paddle" else "safetensors-torch"
    # Sparse and quantized tensors are loaded, but not compared.
    plain = (path for path, tensor in written.tensors if not isinstance(tensor, Encoded))
    whole = {path: found[path] for path in plain if "(arguments)" not in path}
    return _Load(file, Path(str(written.path)), loader, whole)


def _load_with_framework(loads: list[_Load], python: str | None, progress: Progress) -> str:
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
        raise _failed(loads[0].file, f"{python or 'the framework'} could not load it: {cause}")
    for one, loaded in zip(loads, answer["hashes"], strict=True):
        known = set(loaded)
        if wrong := [path for path, digest in one.hashes.items() if digest not in known]:
            raise _failed(one.file, f"{answer['framework']} loads other values for {text.some(wrong)}.")
    inert = ", with stand-ins for the file's own classes" * any(one.loader == "torch-inert" for one in loads)
    return f"{answer['framework']} loaded it with the same values{inert}."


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
