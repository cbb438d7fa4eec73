"""What one rank's DTensor or ShardedTensor says: which blocks of which whole tensor that rank holds."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate, product
from math import prod
from typing import Any, NamedTuple

from explorer.core.checkpoint import Checkpoint
from explorer.core.dtypes import DTYPES, DType
from explorer.core.messages import tr
from explorer.core.objects import Global, Record, fields_of
from explorer.core.shapes import Array, Box, Shape, is_shape
from explorer.core.tensor import PLAIN, StoredTensor, Tensor
from explorer.core.tree import clone
from explorer.formats.folders.distributed.specs import SHARDED_CLASSES
from explorer.formats.folders.pieces import assembled, block_of
from explorer.formats.pytorch.views import impossible_shape, lengths

_MAX_RANKS = 1 << 20
_MAX_SPLIT_FACTOR = 1 << 12

# Along one axis: the stretches of the whole tensor that a local one holds, in its order.
Runs = tuple[range, ...]


class Unjoinable(Exception):
    """The pieces may be sound, but their whole is not known. The message is a clause that says why."""


class LocalTensor(NamedTuple):
    tensor: Tensor
    runs: tuple[Runs, ...]

    def blocks(self) -> Iterator[tuple[Shape, Shape, Shape]]:
        """Each block's corner in the whole tensor, its corner in the local one, and its shape."""
        axes = (zip(runs, accumulate(map(len, runs), initial=0), strict=False) for runs in self.runs)
        for block in product(*axes):
            yield (
                tuple(run.start for run, _ in block),
                tuple(start for _, start in block),
                tuple(len(run) for run, _ in block),
            )


class RankShare(NamedTuple):
    dtype: DType
    shape: Shape
    # How many ranks share the tensor along each axis of their mesh, and where in that mesh this one is.
    mesh: Shape
    coordinate: Shape
    # Among all the ranks of the run, if the file says.
    rank: int | None
    locals: list[LocalTensor]

    def pieces(self) -> Iterator[tuple[Shape, Tensor]]:
        for local in self.locals:
            for corner, start, shape in local.blocks():
                yield corner, block_of(local.tensor, start, shape)


def is_sharded(value: Any) -> bool:
    if type(value) is not Record or len(value.args) != 4:
        return False
    kind = value.args[1]
    return type(kind) is Global and kind.name in SHARDED_CLASSES and kind.module.startswith("torch.")


def sharded_tensors(checkpoint: Checkpoint) -> Iterator[Record]:
    for _, mapping in [("", {"": checkpoint.root}), *checkpoint.index.mappings]:
        yield from filter(is_sharded, (fields_of(mapping) or {}).values())


def is_whole(sharded: Record) -> bool:
    """A DTensor that is replicated, or is on one rank, is whole."""
    try:
        share = share_of(sharded)
    except (Unjoinable, ValueError, TypeError, LookupError, AttributeError):
        return False
    return [local.tensor.shape for local in share.locals] == [share.shape]


def share_of(sharded: Record) -> RankShare:
    """Raises Unjoinable, or whatever a parser raises for a garbled file."""
    _, kind, (_, dtype, size, *_), state = sharded.args
    shape = lengths(size)
    if not is_shape(shape):
        raise impossible_shape()
    read = _dtensor_share if kind.name == "DTensor" else _sharded_tensor_share
    share = read(DTYPES[dtype.name], shape, state)
    for tensor, runs in share.locals:
        if not isinstance(tensor, StoredTensor):
            raise Unjoinable(tr("its pieces are quantized, or are no plain tensors"))
        expected = tuple(sum(map(len, along)) for along in runs)
        if tensor.dtype != share.dtype or (tensor.shape != expected and (tensor.numel or prod(expected))):
            raise Unjoinable(tr("its pieces do not have the shape and type that its placements give them"))
    return share


def with_values(sharded: Record, whole: Tensor) -> Record:
    """The same share of another tensor, which has the same shape and dtype."""
    fresh = {id(local.tensor): _CutFrom(whole, local) for local in share_of(sharded).locals}

    def stand_in(value: Any) -> Any:
        is_spec = type(value) is Record and value.class_name.endswith(".DTensorSpec")
        return value if is_spec else fresh.get(id(value))

    made: Record = clone(sharded, stand_in)
    return made


class _CutFrom(Tensor):
    """It stays on the old piece's device, which the DTensor around it names too."""

    __slots__ = ("_device", "_values")

    def __init__(self, whole: Tensor, like: LocalTensor) -> None:
        self.dtype, self.shape, self.traits = whole.dtype, like.tensor.shape, PLAIN
        self._device = like.tensor.device
        blocks = [(start, block_of(whole, corner, shape)) for corner, start, shape in like.blocks()]
        self._values = assembled("", self.dtype, self.shape, blocks)

    @property
    def device(self) -> str:
        return self._device

    @property
    def parts(self) -> tuple[Tensor]:
        return (self._values,)

    def read(self, box: Box) -> Array:
        return self._values.read(box)


def _sharded_tensor_share(dtype: DType, shape: Shape, state: Any) -> RankShare:
    shards, _, group, *_ = state
    locals_ = []
    for shard in shards:
        place = shard.fields["metadata"].fields
        corner, size = lengths(place["shard_offsets"]), lengths(place["shard_sizes"])
        if not (is_shape(corner) and is_shape(size) and len(corner) == len(shape)):
            raise impossible_shape()
        runs = tuple((range(start, start + length),) for start, length in zip(corner, size, strict=True))
        locals_.append(LocalTensor(shard.fields["tensor"], runs))
    ranks = group.fields
    mesh, coordinate = _checked((ranks["local_world_size"],), (ranks["local_rank"],))
    return RankShare(dtype, shape, mesh, coordinate, ranks["global_rank"], locals_)


def _dtensor_share(dtype: DType, shape: Shape, state: Any) -> RankShare:
    attributes = state[1] if type(state) is tuple else state
    spec = attributes["_spec"].fields
    described = spec["mesh"].fields
    if (coordinate := described["_coordinate_on_dim"]) is None:
        raise Unjoinable(tr("only some of the ranks are in its mesh"))
    mesh, coordinate = _checked(_mesh_shape(described), tuple(coordinate))
    cuts = tuple(
        (*cut, mesh[axis], coordinate[axis])
        for axis in _cutting_order(spec, len(mesh))
        if (cut := _cut_by(spec["placements"][axis]))
    )
    local = LocalTensor(attributes["_local_tensor"], _runs(shape, cuts))
    return RankShare(dtype, shape, mesh, coordinate, _rank_in(described, mesh, coordinate), [local])


def _checked(mesh: Shape, coordinate: Shape) -> tuple[Shape, Shape]:
    is_inside = all(type(at) is int and 0 <= at < count for at, count in zip(coordinate, mesh, strict=True))
    if not (is_shape(mesh) and is_inside and prod(mesh) <= _MAX_RANKS):
        raise ValueError(tr("it describes an impossible mesh of ranks"))
    return mesh, coordinate


def _mesh_shape(described: dict[str, Any]) -> Shape:
    """torch has kept it as a tensor of ranks, as one layout, and as a layout for each axis."""
    if "_layout" not in described or "mesh" in described:
        return tuple(described["mesh"].shape)
    layout = described["_layout"].fields
    axes = [axis.fields["shape"] for axis in layout["axes"]] if "axes" in layout else layout["shape"]
    return tuple(map(_product, axes)) if type(axes) is not int else (axes,)


def _product(nested: Any) -> int:
    return nested if type(nested) is int else prod(map(_product, nested))


def _rank_in(described: dict[str, Any], mesh: Shape, coordinate: Shape) -> int | None:
    rank: int | None = described.get("_rank")
    if rank is None and (ranks := described.get("_flatten_mesh_list")):
        rank = ranks[sum(at * prod(mesh[axis + 1 :]) for axis, at in enumerate(coordinate))]
    return rank


def _cutting_order(spec: dict[str, Any], axes: int) -> list[int]:
    """The mesh's axes cut a tensor from the first to the last, unless the spec has another order."""
    if len(spec["placements"]) != axes:
        raise ValueError(tr("it describes an impossible mesh of ranks"))
    order = spec.get("shard_order")
    if axes == 1 or not order or any("Strided" in one.class_name for one in spec["placements"]):
        return list(range(axes))
    return list(dict.fromkeys([*(axis for entry in order for axis in entry.args[1]), *range(axes)]))


def _cut_by(placement: Record) -> tuple[int, int] | None:
    """The axis that it cuts, and into how many parts that axis is split first. None if it cuts nothing."""
    kind = placement.class_name.rpartition(".")[2]
    if kind == "Replicate":
        return None
    if kind not in ("Shard", "_StridedShard"):
        raise Unjoinable(tr("its placement {placement} is neither Shard nor Replicate", placement=kind))
    fields = placement.fields or {}
    axis, parts = fields["dim"], fields.get("split_factor", 1)
    if type(parts) is not int or not 0 < parts <= _MAX_SPLIT_FACTOR:
        raise impossible_shape()
    return axis, parts


@lru_cache(maxsize=4096)
def _runs(shape: Shape, cuts: tuple[tuple[int, int, int, int], ...]) -> tuple[Runs, ...]:
    runs: list[Runs] = [(range(length),) for length in shape]
    for axis, parts, count, position in cuts:
        held = range(sum(map(len, runs[axis])))
        wanted = (_chunk(_chunk(held, parts, part), count, position) for part in range(parts))
        runs[axis] = tuple(run for positions in wanted for run in _at(runs[axis], positions))
    return tuple(runs)


def _chunk(whole: range, count: int, position: int) -> range:
    """As torch.chunk cuts: all but the last are rounded up, so the last may be short or empty."""
    length = -(-len(whole) // count)
    return whole[position * length : (position + 1) * length]


def _at(runs: Runs, positions: range) -> Iterator[range]:
    for run, start in zip(runs, accumulate(map(len, runs), initial=0), strict=False):
        if part := run[max(positions.start - start, 0) : max(positions.stop - start, 0)]:
            yield part
