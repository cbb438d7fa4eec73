"""Checks an output before it takes its name: always against the plan, and on request value by value."""

from collections import defaultdict
from itertools import islice
from pathlib import Path

from explorer.analysis.measures.hashing import hashes
from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.derived import Derived, origins
from explorer.core.errors import Unreadable
from explorer.core.progress import Progress
from explorer.core.tensor import Storage, StoredTensor, Tensor
from explorer.formats.detect import open_file
from explorer.output.planning.plan import OutputFile, Plan
from explorer.output.targets import CSV
from explorer.output.write.verify_loading import failed, for_framework, load_with_framework

_ALWAYS_CHECKED_BYTES = 64 << 20


def check(
    plan: Plan, staged: list[tuple[OutputFile, Path]], progress: Progress, thorough: bool, python: str | None
) -> list[str]:
    """What was checked, in words. Raises if anything is off."""
    staged = [(file, path) for file, path in staged if not file.is_by_product]
    others = [file.path.name for file, _ in staged if file.target.holds == "other"]
    staged = [(file, path) for file, path in staged if file.target.holds != "other"]
    if not staged:
        checks = []
    elif staged[0][0].target is not CSV:
        checks = _check_checkpoints(staged, progress, thorough, python)
    elif thorough:
        _compare_cells(*staged[0], progress)
        checks = [_compared([staged[0][0]]), "No framework was asked to load it, as it is CSV."]
    else:
        checks = []
    if checks and others:
        checks.append(f"Written, but not read back: {text.some(others)}.")
    if plan.converts:
        checks.append("Equal files cannot prove equal model code: compare the two models' outputs once.")
    return checks


def _check_checkpoints(
    staged: list[tuple[OutputFile, Path]], progress: Progress, thorough: bool, python: str | None
) -> list[str]:
    files, to_load = [file for file, _ in staged], []
    for file, path in staged:
        with _reopened(file, path) as written:
            _compare_index(file, written)
            if thorough:
                to_load.append(for_framework(file, written, _compare_values(file, written, progress)))
    count = text.counted(sum(len(file.index.tensors) for file in files), "tensor")
    checks = [f"Reopened the output: the names, shapes and dtypes of its {count} match the plan."]
    if thorough:
        checks += [_compared(files), load_with_framework(to_load, python, progress)]
    return checks


def _compared(files: list[OutputFile]) -> str:
    tensors = [tensor for file in files for _, tensor in file.index.tensors]
    if not tensors:
        return "No values were compared with the source, as the output has no tensors."
    said = [f"Compared every value in its {text.counted(len(tensors), 'tensor')} with the source."]
    if changed := sum(
        isinstance(one, Derived) and one.identity != origins(one)[0][0].identity for one in tensors
    ):
        said.append(f"For {changed:,} of them, that is the source as the plan casts or rearranges it.")
    if any(_holds_more_than_tensors(file) for file in files):
        said.append("Settings and other values that are not in a tensor were not compared.")
    return " ".join(said)


def _holds_more_than_tensors(file: OutputFile) -> bool:
    values = file.root.values() if isinstance(file.root, dict) else [file.root]
    return not all(isinstance(value, Tensor) for value in values)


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


def _reopened(file: OutputFile, path: Path) -> Checkpoint:
    try:
        written = open_file(path)
    except Unreadable as error:
        raise failed(file, str(error)) from None
    if written.cut_short:
        raise failed(file, "it is cut short.")
    return written


def _compare_index(file: OutputFile, written: Checkpoint) -> None:
    def described(tensors: list[tuple[str, Tensor]]) -> list[tuple[str, tuple[int, ...], str]]:
        return [(path, tensor.shape, tensor.dtype.name) for path, tensor in tensors]

    planned, found = described(file.index.tensors), described(written.tensors)
    if planned != found:
        raise failed(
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
        raise failed(file, f"the values of {text.some(wrong)} differ from the source.")
    return dict(zip(paths, found, strict=True))


def _compare_cells(file: OutputFile, path: Path, progress: Progress) -> None:
    """Reads a CSV file back as numbers of the tensor's type."""
    import numpy as np

    tensor: Tensor = file.root
    with path.open() as lines:
        cells = (cell for line in lines for cell in line.rstrip("\n").split(","))
        for block in tensor.blocks(1 << 16):
            expected = block if tensor.dtype.numpy_code else block.astype("f4")
            expected = expected.astype("u1") if tensor.dtype.kind == "bool" else expected
            try:
                found = np.array(list(islice(cells, len(block)))).astype(expected.dtype)
            except (ValueError, OverflowError):
                raise failed(file, f"it holds text that is no {tensor.dtype.name} number.") from None
            if not np.array_equal(found, expected, equal_nan=True):
                raise failed(file, "its values differ from the source.")
            progress.advance(2 * block.nbytes)
        if next(cells, None) is not None:
            raise failed(file, "it has more values than the source.")
