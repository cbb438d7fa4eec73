"""Has the real framework load an output in a child process, and compares what it finds."""

import json
import sys
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import WriteFailed
from explorer.core.messages import sentences, tr, tr_count
from explorer.core.os_errors import cause_of
from explorer.core.progress import Progress
from explorer.core.remedies import Remedy
from explorer.core.resources import resource
from explorer.core.tensor import Encoded
from explorer.core.tree import is_within
from explorer.formats.pickles.nested import nested_paths
from explorer.formats.spec import Target
from explorer.output.planning.output_file import OutputFile

# The status with which the verification script ends if its Python lacks the framework.
_MISSING_MODULE = 3
_SECONDS_BETWEEN_CANCEL_CHECKS = 0.1


def failed(file: OutputFile, cause: str) -> WriteFailed:
    return WriteFailed(
        tr("{file} failed its check and was discarded: {cause}", file=file.path.name, cause=cause)
    )


class FileToLoad(NamedTuple):
    file: OutputFile
    path: Path
    # How the verification script loads it; None if no loader could do so without running code.
    loader: str | None
    # Of each tensor that the script can hash too, by path.
    hashes: dict[str, str]


def for_framework(file: OutputFile, written: Checkpoint, found: dict[str, str]) -> FileToLoad:
    loader = file.target.loader(written) if file.target.loader else None
    # Sparse and quantized tensors are loaded, but not compared.
    plain = (path for path, tensor in written.tensors if not isinstance(tensor, Encoded))
    # A framework loads a nested file as bytes.
    nested = nested_paths(written.index)
    loaded = (path for path in plain if not any(is_within(path, place) for place in nested))
    whole = {path: found[path] for path in loaded if "(arguments)" not in path}
    return FileToLoad(file, Path(str(written.path)), loader, whole)


def not_loadable(target: Target) -> str:
    return tr("No framework was asked to load it, as it is {format}.", format=target.title)


def load_with_framework(loads: list[FileToLoad], python: str | None, progress: Progress) -> str:
    target = loads[0].file.target
    if target.loader is None:
        return not_loadable(target)
    if any(one.loader is None for one in loads):
        return tr(
            "Not loaded with {format}: the file holds objects whose code {module}.load would run.",
            format=target.title,
            module=target.name,
        )
    if python is None and getattr(sys, "frozen", False):
        return tr(
            "Not loaded with the framework: name a Python that has it ({python}).", python=Remedy("python")
        )
    request = json.dumps([[one.loader, str(one.path)] for one in loads])
    status, output, errors = _run(
        [python or sys.executable, str(resource("verify/load_output.py"))], request, progress
    )
    cause = (errors.strip().splitlines() or [tr("it ended with status {status}", status=status)])[-1]
    if status == _MISSING_MODULE and python is None:
        return tr(
            "Not loaded with the framework: {cause} Name a Python that has it ({python}).",
            cause=cause,
            python=Remedy("python"),
        )
    try:
        answer = json.loads(output.splitlines()[-1]) if status == 0 else None
    except (ValueError, IndexError):
        answer = None
    if not isinstance(answer, dict):
        if python:
            raise failed(loads[0].file, tr("{python} could not load it: {cause}", python=python, cause=cause))
        raise failed(loads[0].file, tr("the framework could not load it: {cause}", cause=cause))
    framework = answer["framework"]
    by_name = sum(
        _compare(one, loaded, framework) for one, loaded in zip(loads, answer["hashes"], strict=True)
    )
    return _in_words(loads, by_name, framework)


def _compare(load: FileToLoad, loaded: list[tuple[str | None, str]], framework: str) -> int:
    """Returns how many tensors were found under their own paths. Those inside objects have none."""
    # Keys such as 0 and "0" are spelled alike, so their paths tell nothing.
    uses = Counter(path for path, _ in loaded)
    named = {path: digest for path, digest in loaded if path is not None and uses[path] == 1}
    anywhere = {digest for _, digest in loaded}

    def was_found(path: str, digest: str) -> bool:
        return named[path] == digest if path in named else digest in anywhere

    if wrong := [path for path, digest in load.hashes.items() if not was_found(path, digest)]:
        cause = tr(
            "{framework} loads other values for {tensors}.", framework=framework, tensors=text.some(wrong)
        )
        raise failed(load.file, cause)
    return len(named.keys() & load.hashes.keys())


def _in_words(loads: list[FileToLoad], by_name: int, framework: str) -> str:
    total = sum(len(one.file.index.tensors) for one in loads)
    compared = sum(len(one.hashes) for one in loads)
    said = [_what_was_compared(compared, total, framework)]
    if by_name < compared:
        said.append(
            tr_count(
                "It matched {count:,} tensor by value alone, not by name.",
                "It matched {count:,} tensors by value alone, not by name.",
                compared - by_name,
            )
        )
    if any(one.loader == "torch-inert" for one in loads):
        said.append(tr("It used stand-ins for the file's own classes."))
    return sentences(*said)


def _what_was_compared(compared: int, total: int, framework: str) -> str:
    if not compared:
        return tr("{framework} loaded it, but none of its values were compared there.", framework=framework)
    if compared < total:
        return tr(
            "{framework} loaded it with the same values in {compared:,} of its {total:,} tensors. "
            "The others, such as sparse and quantized ones, were not compared there.",
            framework=framework,
            compared=compared,
            total=total,
        )
    return tr_count(
        "{framework} loaded it with the same values in its {count:,} tensor.",
        "{framework} loaded it with the same values in its {count:,} tensors.",
        total,
        framework=framework,
    )


def _run(command: list[str], request: str, progress: Progress) -> tuple[int, str, str]:
    import subprocess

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
        raise WriteFailed(
            tr(
                "Cannot run {program}: {cause}. Nothing was written.",
                program=command[0],
                cause=cause_of(error),
            )
        ) from None
    with child:
        try:
            unsent: str | None = request
            while True:
                try:
                    output, errors = child.communicate(unsent, timeout=_SECONDS_BETWEEN_CANCEL_CHECKS)
                    return child.returncode, output, errors
                except subprocess.TimeoutExpired:
                    unsent = None
                    progress.check()
        finally:
            child.kill()
