"""Checks an output before it takes its name: always against the plan, and on request value by value."""

from collections import defaultdict
from pathlib import Path

from explorer.analysis.measures.hashing import hashes
from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.derived import Combined, Derived, origins
from explorer.core.errors import Unreadable
from explorer.core.messages import sentences, tr, tr_count
from explorer.core.progress import Progress
from explorer.core.source import ByteSource
from explorer.core.tensor import Storage, StoredTensor, Tensor
from explorer.formats.detect import open_file
from explorer.output.planning.output_file import OutputFile
from explorer.output.planning.plan import Plan
from explorer.output.write.verify_loading import failed, for_framework, load_with_framework, not_loadable

_ALWAYS_CHECKED_BYTES = 64 << 20


def check(
    plan: Plan,
    written_files: list[tuple[OutputFile, Path]],
    progress: Progress,
    thorough: bool,
    python: str | None,
) -> list[str]:
    """What was checked, in words. Raises if anything is off."""
    outputs = [(file, path) for file, path in written_files if not file.is_by_product]
    others = [file.path.name for file, _ in outputs if file.target.holds == "other"]
    of_tensors = [(file, path) for file, path in outputs if file.target.holds != "other"]
    checks = _check_tensor_files(of_tensors, progress, thorough, python) if of_tensors else []
    if checks and plan.scatters:
        checks[0] = tr_count(
            "Reopened the {count:,} file that was written anew: its names, shapes and dtypes match the plan.",
            "Reopened the {count:,} files that were written anew: their names, shapes and dtypes match the "
            "plan.",
            len(of_tensors),
        )
    if checks and others:
        checks.append(tr("Written, but not read back: {files}.", files=text.some(others)))
    if plan.converts:
        checks.append(tr("Equal files cannot prove equal model code: compare the two models' outputs once."))
    return checks


def _check_tensor_files(
    written_files: list[tuple[OutputFile, Path]], progress: Progress, thorough: bool, python: str | None
) -> list[str]:
    file, path = written_files[0]
    compare = file.target.compare
    if compare is None:
        return _check_by_reopening(written_files, progress, thorough, python)
    if not thorough:
        return []
    if cause := compare(file.root, path, progress):
        raise failed(file, cause)
    return [_compared([file]), not_loadable(file.target)]


def _check_by_reopening(
    written_files: list[tuple[OutputFile, Path]], progress: Progress, thorough: bool, python: str | None
) -> list[str]:
    files, to_load = [file for file, _ in written_files], []
    for file, path in written_files:
        with _reopened(file, path) as written:
            _compare_index(file, written)
            if thorough:
                to_load.append(for_framework(file, written, _compare_values(file, written, progress)))
    checks = [
        tr_count(
            "Reopened the output: the names, shapes and dtypes of its {count:,} tensor match the plan.",
            "Reopened the output: the names, shapes and dtypes of its {count:,} tensors match the plan.",
            sum(len(file.index.tensors) for file in files),
        )
    ]
    if thorough:
        checks += [_compared(files), load_with_framework(to_load, python, progress)]
    return checks


def _compared(files: list[OutputFile]) -> str:
    tensors = [tensor for file in files for _, tensor in file.index.tensors]
    if not tensors:
        return tr("No values were compared with the source, as the output has no tensors.")
    said = [
        tr_count(
            "Compared every value in its {count:,} tensor with the source.",
            "Compared every value in its {count:,} tensors with the source.",
            len(tensors),
        )
    ]
    if any(isinstance(one, Combined) for tensor in tensors for one in origins(tensor)[0]):
        said.append(tr("The source is the average, which was computed anew for that."))
    elif changed := sum(map(_is_changed, tensors)):
        said.append(tr("For {count:,} of them, that is the source as the plan changes it.", count=changed))
    if any(_holds_more_than_tensors(file) for file in files):
        said.append(tr("Settings and other values that are not in a tensor were not compared."))
    return sentences(*said)


def _is_changed(tensor: Tensor) -> bool:
    if not isinstance(tensor, Derived):
        return False
    inputs, _ = origins(tensor)
    return tensor.identity != inputs[0].identity


def _holds_more_than_tensors(file: OutputFile) -> bool:
    values = file.root.values() if isinstance(file.root, dict) else [file.root]
    return not all(isinstance(value, Tensor) for value in values)


def check_sources(plan: Plan, cloned: set[ByteSource]) -> None:
    """Fails on a stored checksum of any record that was used, unless only a small part of it was.

    A record that was `cloned` keeps its checksum, so any damage still shows in the output.
    """
    used: dict[Storage, int] = defaultdict(int)
    pending = [tensor for file in plan.files for _, tensor in file.index.tensors]
    used.update({storage: storage.nbytes for file in plan.files for _, storage in file.index.storages})
    seen: set[Tensor] = set()
    while pending:
        tensor = pending.pop()
        if isinstance(tensor, StoredTensor):
            used[tensor.storage] += tensor.nbytes
        elif tensor not in seen:  # each rank's piece of a new tensor is cut from all the old pieces
            seen.add(tensor)
            pending += tensor.parts
    # A gathered tensor's storage is a part of a record in each rank's file.
    taken: dict[ByteSource, int] = defaultdict(int)
    for storage, nbytes in used.items():
        if _is_worth_checking(nbytes, storage.nbytes):
            for record, count in storage.source.records(0, storage.source.size):
                taken[record] += count
    for record, nbytes in taken.items():
        if record not in cloned and _is_worth_checking(nbytes, record.size):
            record.verify()


def _is_worth_checking(used: int, size: int) -> bool:
    return 2 * used >= size or size <= _ALWAYS_CHECKED_BYTES


def _reopened(file: OutputFile, path: Path) -> Checkpoint:
    try:
        written = open_file(path)
    except Unreadable as error:
        raise failed(file, str(error)) from None
    if written.cut_short:
        raise failed(file, tr("it is cut short."))
    return written


def _compare_index(file: OutputFile, written: Checkpoint) -> None:
    def described(tensors: list[tuple[str, Tensor]]) -> list[tuple[str, tuple[int, ...], str]]:
        return [(path, tensor.shape, tensor.dtype.name) for path, tensor in tensors]

    planned, found = described(file.index.tensors), described(written.tensors)
    if planned != found:
        paths = [path for path, _, _ in set(planned) ^ set(found)]
        raise failed(file, tr("it differs from the plan at {tensors}.", tensors=text.some(paths)))


def _compare_values(file: OutputFile, written: Checkpoint, progress: Progress) -> dict[str, str]:
    """The hash of each tensor, by path."""
    expected, found = (
        hashes([tensor for _, tensor in side], progress) for side in (file.index.tensors, written.tensors)
    )
    paths = [path for path, _ in written.tensors]
    if wrong := [path for path, a, b in zip(paths, expected, found, strict=True) if a != b]:
        raise failed(file, tr("the values of {tensors} differ from the source.", tensors=text.some(wrong)))
    return dict(zip(paths, found, strict=True))
