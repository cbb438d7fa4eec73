"""Makes one tree of the trees that the ranks saved."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

from explorer.core import progress, tree
from explorer.core.account import Disagreement
from explorer.core.compare import ABSENT
from explorer.core.messages import sentences, tr
from explorer.core.objects import Ordered, Record
from explorer.core.shapes import Shape
from explorer.core.tensor import Tensor
from explorer.formats.failures import Damaged, Unsupported
from explorer.formats.folders.distributed.agreement import are_same, disagreement, is_own_state, may_differ
from explorer.formats.folders.distributed.sharded_tensors import RankShare, Unjoinable, is_sharded, share_of
from explorer.formats.folders.distributed.specs import FLAT_PARAMETER, SAVE_WHOLE
from explorer.formats.folders.pieces import Deferred, assembled


class Gathering:
    """It walks the trees of all ranks side by side. Each list of values has one for each rank."""

    def __init__(self, file_names: list[str], roots: list[Any], is_one_mesh: bool) -> None:
        self._files = file_names
        # Whether every rank has a share of one sharded tensor, as the stages of a pipeline do not.
        self._is_one_mesh = is_one_mesh
        self.disagreements: list[Disagreement] = []
        # Where ranks rightly differ, and the tree has only the first's.
        self.other_copies: list[str] = []
        # By id() of a tensor or of a list by rank in the tree: what each rank saved for it.
        self.saved_as: dict[int, list[Any]] = {}
        # By id() of a sharded tensor of the first rank: its whole.
        self.wholes: dict[int, Tensor] = {}
        self._done: dict[Hashable, Any] = {}
        self.root = self._gather("", roots, in_optimizer=False)
        self._done.clear()

    def _gather(self, path: str, values: list[Any], in_optimizer: bool) -> Any:
        first = values[0]
        if type(first) in tree.SCALARS and values.count(first) == len(values):
            return first
        progress.check()
        if any(map(is_sharded, values)):
            return self._joined(path, values)
        if isinstance(first, dict | list) and all(type(one) is type(first) for one in values):
            identity = tuple(map(id, values))
            if identity not in self._done:
                self._done[identity] = self._container(path, values, in_optimizer)
            return self._done[identity]
        return self._copied(path, values, in_optimizer)

    def _container(self, path: str, values: list[Any], in_optimizer: bool) -> Any:
        first = values[0]
        if type(first) is list:
            if any(len(one) != len(first) for one in values) or tree.SCALARS.issuperset(map(type, first)):
                return self._copied(path, values, in_optimizer)
            columns = enumerate(zip(*values, strict=True))
            return [self._gather(tree.join(path, at), list(items), in_optimizer) for at, items in columns]
        whole = type(first)()
        if type(first) is Ordered:
            whole.state = first.state
        for position, key in enumerate(dict.fromkeys(key for one in values for key in one)):
            below, held = (
                tree.join(path, tree.key_text(key, position)),
                [one.get(key, ABSENT) for one in values],
            )
            if below.endswith(FLAT_PARAMETER):
                raise self._refusal(below, tr("it is one of FSDP's flat parameters"))
            if is_own_state(key) and ABSENT not in held and _differ_unsharded(held):
                whole[key] = list(held)
                self.saved_as[id(whole[key])] = held
                continue
            is_state = in_optimizer or (key == "state" and "param_groups" in first)
            if (value := self._gather(below, held, is_state)) is not ABSENT:
                whole[key] = value
        return whole

    def _copied(self, path: str, values: list[Any], in_optimizer: bool) -> Any:
        """A value that every rank should have saved whole."""
        first = values[0]
        differing = {rank: one for rank, one in enumerate(values) if rank and not are_same(first, one)}
        rank = next(iter(differing), 0)
        if _holds_sharded(first) or (rank and _holds_sharded(values[rank])):
            if differing and type(first) is not type(values[rank]):
                raise self._mismatch(path, rank)
            raise self._refusal(path, tr("it is an object with sharded tensors inside"))
        if isinstance(first, Tensor):
            self.saved_as[id(first)] = values
        if not differing:
            return first
        if _holds_arrays(first) or _holds_arrays(values[rank]):
            self._require_copies(path, first, differing, in_optimizer)
        if may_differ(path):
            self.other_copies.append(path)
        else:
            self.disagreements.append(disagreement(path, (0, first), differing))
        return first

    def _require_copies(self, path: str, first: Any, differing: dict[int, Any], in_optimizer: bool) -> None:
        """Plain tensors that differ may be pieces, with nothing to say where they belong."""
        if in_optimizer:
            cause = tr("each rank has the state of its own piece, as with FSDP's flat parameters")
            raise self._refusal(path, cause)
        for rank, other in differing.items():
            if not (isinstance(first, Tensor) and isinstance(other, Tensor) and first.shape == other.shape):
                raise self._mismatch(path, rank)
        if not self._is_one_mesh and not may_differ(path):
            raise self._refusal(path, tr("it differs between ranks, and nothing says how its pieces fit"))

    def _joined(self, path: str, values: list[Any]) -> Tensor:
        shares = self._shares(path, values)
        identity = _identity(shares)
        if not identity or identity not in self._done:
            whole = assembled(path, shares[0].dtype, shares[0].shape, self._distinct_pieces(path, shares))
            self._done[identity] = whole
            self.saved_as[id(whole)] = values
        self.wholes[id(values[0])] = self._done[identity]
        return self.wholes[id(values[0])]

    def _shares(self, path: str, values: list[Any]) -> list[RankShare]:
        shares: list[RankShare] = []
        for rank, value in enumerate(values):
            if not is_sharded(value):
                raise self._mismatch(
                    path, rank or next(at for at, one in enumerate(values) if is_sharded(one))
                )
            try:
                shares.append(share := share_of(value))
            except Unjoinable as cause:
                raise self._refusal(path, str(cause)) from None
            if (share.dtype, share.shape, share.mesh) != (shares[0].dtype, shares[0].shape, shares[0].mesh):
                raise self._mismatch(path, rank)
            if share.rank not in (None, rank):
                raise Damaged(
                    tr(
                        "{file} holds what rank {rank} saved. A file has been renamed or copied over.",
                        file=self._files[rank],
                        rank=share.rank,
                    )
                )
        return shares

    def _distinct_pieces(self, path: str, shares: list[RankShare]) -> list[tuple[Shape, Tensor]]:
        found: dict[tuple[Shape, Shape], tuple[int, Tensor]] = {}
        differing: dict[int, dict[int, Tensor]] = {}
        for rank, share in enumerate(shares):
            for corner, piece in share.pieces():
                owner, first = found.setdefault((corner, piece.shape), (rank, piece))
                if owner == rank or are_same(first, piece):
                    continue
                if shares[owner].coordinate == share.coordinate:
                    cause = tr(
                        "separate meshes hold different values, as with pipeline or expert parallelism"
                    )
                    raise self._refusal(path, cause)
                differing.setdefault(owner, {})[rank] = piece
        for owner, others in list(differing.items())[:1]:
            self.disagreements.append(disagreement(path, (owner, next(iter(others.values()))), others))
        return [(corner, piece) for (corner, _), (_, piece) in found.items()]

    def _refusal(self, path: str, cause: str) -> Unsupported:
        problem = tr(
            "{path} in {file} cannot be put together with the other ranks: {cause}.",
            path=path or tr("The tensor"),
            file=self._files[0],
            cause=cause,
        )
        return Unsupported(sentences(problem, SAVE_WHOLE))

    def _mismatch(self, path: str, rank: int) -> Damaged | Unsupported:
        problem = tr(
            "{file} and {first} do not hold the same kind of value at {path}.",
            file=self._files[rank],
            first=self._files[0],
            path=path or tr("the top level"),
        )
        if self._is_one_mesh:
            return Damaged(sentences(problem, tr("They are from different saves.")))
        cause = tr(
            "They are from different saves, or from stages of a pipeline, which cannot be put together."
        )
        return Unsupported(sentences(problem, cause))


class Preview(Gathering):
    """The tree that all ranks make, from the first rank's alone. `whole_of` makes a sharded tensor whole."""

    def __init__(self, file_name: str, root: Any, whole_of: Callable[[Record], Tensor]) -> None:
        self._whole_of = whole_of
        # False if only the other ranks show what belongs in the tree, and what is unread.
        self.is_settled = True
        super().__init__([file_name], [root], is_one_mesh=True)

    def _gather(self, path: str, values: list[Any], in_optimizer: bool) -> Any:
        is_plain_state = in_optimizer and isinstance(values[0], Tensor) and values[0].shape
        if is_plain_state or (may_differ(path) and not is_sharded(values[0])):
            self.is_settled = False
        return super()._gather(path, values, in_optimizer)

    def _joined(self, path: str, values: list[Any]) -> Tensor:
        shares = self._shares(path, values)
        identity = _identity(shares) or id(values[0])
        if identity not in self._done:
            make = partial(self._whole_of, values[0])
            self._done[identity] = Deferred(shares[0].dtype, shares[0].shape, make)
        self.wholes[id(values[0])] = self._done[identity]
        return self.wholes[id(values[0])]


def _identity(shares: list[RankShare]) -> Hashable:
    """Tied weights share their pieces' storages, and stay tied."""
    return tuple((local.tensor.identity, local.runs) for share in shares for local in share.locals)


def _differ_unsharded(values: list[Any]) -> bool:
    return not _holds_sharded(values[0]) and not all(are_same(values[0], one) for one in values[1:])


def _holds_sharded(value: Any) -> bool:
    if type(value) not in tree.CONTAINERS:
        return False
    records = (one for _, one in tree.index(value).mappings if type(one) is Record)
    return any(one.class_name.endswith((".DTensorSpec", ".ShardedTensorMetadata")) for one in records)


def _holds_arrays(value: Any) -> bool:
    """Whether there is more to it than single numbers."""
    return any(tensor.shape for _, tensor in tree.index(value).tensors)
