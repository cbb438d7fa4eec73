"""The model's state_dict: the master weights, with the frozen weights, the ties and the buffers."""

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

from explorer.core.messages import tr
from explorer.core.objects import Ordered, section
from explorer.core.source import ByteSource, Chain, Slice
from explorer.core.tensor import StoredTensor, Tensor
from explorer.formats.failures import damaged
from explorer.formats.folders.deepspeed.flats import bytes_of, share_of
from explorer.formats.folders.deepspeed.rank_file import RankFile
from explorer.formats.folders.deepspeed.save import Save
from explorer.formats.folders.deepspeed.shares import shape_of

_FRAGMENTS = "frozen_param_fragments"


class Weights(NamedTuple):
    state_dict: Ordered
    # The keys that the model has, and for which no file has values.
    lacking: list[str]


def gather_weights(save: Save) -> Weights:
    module = save.saved["module"]
    whole: dict[str, Any] = _frozen(save)
    for at, flat in enumerate(save.flats):
        whole |= flat.gather([share.masters[at] for share in save.shares])
    whole |= {alias: whole[owner] for alias, owner in _ties(save, whole).items()}

    buffers = {name for name in save.saved.get("buffer_names") or () if type(name) is str}
    placeholders = [key for key, value in module.items() if save.is_stage_3 and _is_empty(value)]
    lacking = dict.fromkeys(key for key in placeholders if key not in whole and key not in buffers)
    state_dict = Ordered({key: whole.get(key, value) for key, value in module.items() if key not in lacking})
    # A model may leave parameters out of its state_dict, or list them under other names.
    state_dict.update({name: tensor for name, tensor in whole.items() if name not in module})
    if type(module) is Ordered:
        state_dict.state = module.state
    return Weights(state_dict, list(lacking))


def _is_empty(value: Any) -> bool:
    return isinstance(value, Tensor) and value.shape == (0,)


def _ties(save: Save, whole: dict[str, Any]) -> dict[str, str]:
    """For each further name of a parameter, its first."""
    module = save.saved["module"]
    if save.is_stage_3:
        ties = section(save.saved, "shared_params")
    else:
        # The file's own list goes by address, and so takes an empty parameter for its neighbour.
        tensors = {key: value for key, value in module.items() if isinstance(value, Tensor)}
        owners = {tensors[name].identity: name for name in whole if name in tensors}
        ties = {key: owners.get(tensor.identity) for key, tensor in tensors.items()}
    return {
        key: owner for key, owner in ties.items() if key in module and key not in whole and owner in whole
    }


def _frozen(save: Save) -> dict[str, Any]:
    """Up to stage 2, the model file's state_dict has them whole."""
    if not save.is_stage_3 or not save.is_whole:
        return {}
    fragments = section(save.saved, _FRAGMENTS)
    found = {}
    for name, saved_shape in section(save.saved, "frozen_param_shapes").items():
        shape, first = shape_of(saved_shape), fragments[name]
        source = _Fragments(save.model_files, name, first, prod(shape))
        found[name] = StoredTensor.over(source, first.dtype, shape)
    return found


class _Fragments(ByteSource):
    """A frozen parameter at stage 3. The ranks' model files are parsed only if it is read."""

    __slots__ = ("_dtype", "_files", "_joined", "_name", "_share")

    def __init__(self, files: Sequence[RankFile], name: str, first: StoredTensor, numel: int) -> None:
        self._files, self._name, self._dtype = files, name, first.dtype
        self._share, self.size = share_of(numel, len(files)), numel * first.dtype.size
        self._joined: ByteSource | None = None
        self._fragment_in(files[0])

    def _fragment_in(self, file: RankFile) -> ByteSource:
        found = section(file.root, _FRAGMENTS).get(self._name)
        wanted = self._dtype, self._share
        if not (
            isinstance(found, StoredTensor) and found.contiguous and (found.dtype, found.numel) == wanted
        ):
            raise damaged(file.path.name, tr("it lacks its share of {name}", name=self._name))
        return bytes_of(found)

    def _source(self) -> ByteSource:
        if self._joined is None:
            self._joined = Chain([self._fragment_in(file) for file in self._files])
        return self._joined

    @property
    def is_remote(self) -> bool:
        return self._files[0].file.is_remote

    def read_into(self, offset: int, target: memoryview) -> None:
        self._source().read_into(offset, target)

    def verify(self) -> None:
        self._source().verify()

    def __reduce__(self) -> tuple[Any, ...]:
        return Slice, (self._source(), 0, self.size)
