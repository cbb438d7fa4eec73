"""Keeps count of the values that casts turn into 0 while an output is written."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from explorer.core import text
from explorer.core.errors import Refused
from explorer.core.messages import either, sentences, tr, tr_count
from explorer.core.shapes import Box
from explorer.core.tensor import Tensor

# Other values are divided by the root of these, with an epsilon of 1e-8 or less, so not one may be lost.
_SECOND_MOMENT = re.compile(
    r"(^|[./])((max_)?exp_avg_sq(_row|_col)?|square_avg|(row_|col_)?var|variance)$|moment2|mean_square"
)
# BatchNorm's epsilon is 1e-5, so it can lose some of these. Trained ResNets do, in their dead channels.
_RUNNING_VARIANCE = ("_var", "_variance")
_NAMED = 12


class Loss(NamedTuple):
    """Of a run of cast values: how many are 0, and how many of those were not."""

    zeros: int
    flushed: int
    # Whether none is in the type's normal range. Beside one that is, what became 0 is less than its rounding.
    all_tiny: bool


NO_LOSS = Loss(0, 0, False)


class Underflow:
    def __init__(self) -> None:
        # By block, as a tied tensor is read once for each of its names.
        self.blocks: dict[tuple[Tensor, str], dict[tuple[int, ...], Loss]] = {}

    def warnings(self) -> list[str]:
        """Raises where the loss would change what a tensor means."""
        totals = ((cast, name, _total(list(blocks.values()))) for (cast, name), blocks in self.blocks.items())
        found = [(cast, name, loss) for cast, name, loss in totals if loss.flushed]
        if not found:
            return []
        for cast, name, loss in found:
            _require_harmless(cast, name, loss)
        found.sort(key=lambda one: (not one[1].endswith(_RUNNING_VARIANCE), -one[2].flushed / one[0].numel))
        names = [
            tr("{name} ({lost:,} of {total:,})", name=name, lost=loss.flushed, total=cast.numel)
            for cast, name, loss in found
        ]
        return [
            tr_count(
                "Too small for {types}, and now 0: {count:,} value, in {names}.",
                "Too small for {types}, and now 0: {count:,} values, in {names}.",
                sum(loss.flushed for _, _, loss in found),
                types=either(sorted({cast.dtype.name for cast, _, _ in found})),
                names=text.some(names, _NAMED),
            )
        ]


def _total(losses: list[Loss]) -> Loss:
    zeros, flushed, all_tiny = zip(Loss(0, 0, True), *losses, strict=True)
    return Loss(sum(zeros), sum(flushed), all(all_tiny))


def _require_harmless(cast: Tensor, name: str, loss: Loss) -> None:
    were_not_zero = cast.numel - loss.zeros + loss.flushed
    mostly = 2 * loss.flushed > were_not_zero
    if _SECOND_MOMENT.search(name) or (mostly and (loss.all_tiny or name.endswith(_RUNNING_VARIANCE))):
        problem = tr(
            "{name} holds values that are too small for {dtype}: {lost:,} of its {total:,} non-zero values "
            "would become 0.",
            name=name,
            dtype=cast.dtype.name,
            lost=loss.flushed,
            total=were_not_zero,
        )
        if cast.dtype.name == "float16":
            raise Refused(sentences(problem, tr("Choose bfloat16 or float32, or drop that tensor.")))
        raise Refused(sentences(problem, tr("Choose a wider type, or drop that tensor.")))


_counting: ContextVar[Underflow | None] = ContextVar("underflow", default=None)


@contextmanager
def counting_underflow() -> Iterator[Underflow]:
    """For the casts that this thread reads."""
    token = _counting.set(underflow := Underflow())
    try:
        yield underflow
    finally:
        _counting.reset(token)


def record(cast: Tensor, name: str, box: Box, losses: list[Loss]) -> None:
    if underflow := _counting.get():
        corner = tuple(part.start for part in box)
        underflow.blocks.setdefault((cast, name), {})[corner] = _total(losses)
