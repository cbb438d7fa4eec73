"""Makes a whole tensor of the pieces that Paddle's ranks saved, and cuts such pieces out of a new one."""

from collections.abc import Iterator, Mapping, Sequence
from math import prod

from explorer.core import text
from explorer.core.derived import Packed
from explorer.core.errors import Unreadable
from explorer.core.messages import tr
from explorer.core.shapes import Array, Box, Shape, boxes
from explorer.core.source import Chain
from explorer.core.tensor import PLAIN, StoredTensor, Tensor
from explorer.formats.folders.paddle.distributed_index import Entry, Piece
from explorer.formats.folders.pieces import assembled, block_of, have_same_values

_ELEMENTS_AT_ONCE = 1 << 20


def whole_tensor(key: str, entry: Entry, saved: Mapping[str, StoredTensor]) -> Tensor:
    """`saved` is what each file has under this key. Raises ValueError if the pieces make no whole."""
    blocks: dict[tuple[Shape, Shape], list[Piece]] = {}
    for piece in entry.pieces:
        blocks.setdefault((piece.corner, piece.shape), []).append(piece)
    dtypes = {tensor.dtype for tensor in saved.values()}
    if len(dtypes) > 1:
        raise ValueError(tr("the pieces of {key} have different dtypes", key=key))
    placed = [(corner, _block(key, pieces, saved)) for (corner, _), pieces in blocks.items()]
    whole = assembled(key, dtypes.pop(), entry.shape, placed)
    copies = [{name: saved[name] for name in piece.files} for piece in entry.pieces if len(piece.files) > 1]
    return _Replicated(whole, key, copies) if copies else whole


def _block(key: str, pieces: list[Piece], saved: Mapping[str, StoredTensor]) -> Tensor:
    """A rank that has the whole block makes the others' runs of it needless."""
    if whole := next((piece for piece in pieces if piece.run is None), None):
        return saved[whole.files[0]]
    runs = [(piece.run, saved[piece.files[0]]) for piece in pieces if piece.run and piece.saved_shape[0]]
    runs.sort(key=lambda run: run[0])
    ends = [0, *(end for (_, end), _ in runs)]
    if [start for (start, _), _ in runs] != ends[:-1] or ends[-1] != prod(pieces[0].shape):
        raise ValueError(tr("the pieces of {key} do not fill its shape", key=key))
    source = Chain([tensor.storage.source for _, tensor in runs])
    return StoredTensor.over(source, saved[pieces[0].files[0]].dtype, pieces[0].shape).checked()


def piece_of(whole: Tensor, piece: Piece) -> Tensor:
    block = block_of(whole, piece.corner, piece.shape)
    return Packed(block) if piece.run is None else _Run(block, *piece.run)


def start_alike(tensors: Sequence[Tensor]) -> bool:
    """Whether they have one shape and the same first values, as the copies of a tied weight do."""
    if len({(one.dtype, one.shape) for one in tensors}) > 1:
        return False
    return len({next(one.blocks(4096)).tobytes() for one in tensors if one.numel}) <= 1


class _Replicated(Packed):
    """A tensor of which several ranks saved the same piece. Verifying it compares their copies."""

    __slots__ = ("_copies", "_key")

    def __init__(self, tensor: Tensor, key: str, copies: list[dict[str, StoredTensor]]) -> None:
        super().__init__(tensor)
        self._key, self._copies = key, copies

    def verify(self) -> None:
        for copies in self._copies:
            (first, shown), *others = copies.items()
            if differing := [name for name, other in others if not have_same_values(shown, other)]:
                raise Unreadable(
                    tr(
                        "{key} is not the same in {files} as in {first}, though each should hold a copy of "
                        "it.",
                        key=self._key,
                        files=text.some(differing),
                        first=first,
                    )
                )


class _Run(Tensor):
    """The elements from `start` to `end` of a tensor, in C order."""

    __slots__ = ("_start", "_tensor")

    def __init__(self, tensor: Tensor, start: int, end: int) -> None:
        self.dtype, self.shape, self.traits = tensor.dtype, (end - start,), PLAIN
        self._tensor, self._start = tensor, start

    @property
    def parts(self) -> tuple[Tensor]:
        return (self._tensor,)

    def read(self, box: Box) -> Array:
        import numpy as np

        found = self._between(self._start + box[0].start, self._start + box[0].stop)
        return np.concatenate([np.empty(0, self.dtype.numpy()), *found])

    def _between(self, start: int, end: int) -> Iterator[Array]:
        position = 0
        for box in boxes(self._tensor.shape, _ELEMENTS_AT_ONCE):
            count = prod(part.stop - part.start for part in box)
            if start < position + count and position < end:
                yield self._tensor.read(box).ravel()[max(0, start - position) : end - position]
            position += count
