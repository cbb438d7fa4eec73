"""A model's weights by name, wherever they were found."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Iterator
from functools import cached_property
from typing import Any

from explorer.core.dequantized import Dequantized
from explorer.core.objects import Record, fields_of
from explorer.core.tensor import Tensor
from explorer.core.ties import ties_among
from explorer.core.tree import join
from explorer.formats.pytorch.rebuild import is_special_tensor
from explorer.formats.quantized import Quantized, quantized_in
from explorer.training.weights.name_table import name_table_of

BUFFER_NAMES = frozenset({"running_mean", "running_var", "num_batches_tracked", "_mean", "_variance"})
_BUFFER_ENDINGS = tuple(BUFFER_NAMES)
_AVERAGE = r"(?<![a-z])(ema|swa)|ema(?![a-z])"
_STEP_COUNT = r"(^|[./])_?((global_|num_|n_)?steps?|step_count|num_updates|num_batches_tracked)$"


class StateDict:
    def __init__(
        self,
        path: str,
        holder: Any,
        entries: dict[str, Any],
        metadata: dict[Any, Any] | None = None,
        buffers: set[str] | None = None,
    ) -> None:
        self.path = path
        # The dict or module in the tree.
        self.holder = holder
        self.entries = entries
        self.metadata = metadata
        # Known only for a pickled module: which entries are buffers, where each sits, and each submodule.
        self.buffers = buffers
        self.places: dict[str, str] = {}
        self.modules: dict[str, Record] = {}
        # Classes in it whose weights only their own code can turn into a state_dict.
        self.custom: list[str] = []
        # How the entries may differ from what the module's own state_dict() returns.
        self.doubts: list[str] = []
        # Whether these are averaged weights, where the trainer is known to mislead by its names.
        self.averaged: bool | None = None

    @property
    def fields(self) -> dict[Any, Any]:
        """The dict in the tree. A pickled module's has its attributes, and not its weights."""
        return fields_of(self.holder) or {}

    @property
    def is_module(self) -> bool:
        return self.buffers is not None

    @property
    def is_average(self) -> bool:
        if self.averaged is not None:
            return self.averaged
        return re.search(_AVERAGE, self.path.lower()) is not None

    def path_of(self, key: str) -> str:
        return self.places.get(key) or join(self.path, key)

    @cached_property
    def tensors(self) -> dict[str, Tensor]:
        if are_all_tensors(self.entries.values()):
            return self.entries
        return {key: value for key, value in self.entries.items() if isinstance(value, Tensor)}

    @cached_property
    def identities(self) -> dict[Hashable, str]:
        """The first key of each distinct tensor."""
        first: dict[Hashable, str] = {}
        for key, tensor in self.tensors.items():
            first.setdefault(tensor.identity, key)
        return first

    @cached_property
    def parameters(self) -> dict[str, Tensor]:
        """What may be a parameter, in order: known buffers and later names of a tied weight are left out."""
        others = self._buffer_keys.union(ties_among(self.tensors.items()))
        if not others:
            return self.tensors
        return {key: tensor for key, tensor in self.tensors.items() if key not in others}

    @cached_property
    def quantized(self) -> list[Quantized]:
        return quantized_in(self.tensors)

    @cached_property
    def _buffer_keys(self) -> set[str]:
        scales = {key for one in self.quantized for key in one.scale_keys}
        if self.buffers is not None:
            return scales | self.buffers
        return scales | {
            key
            for key, tensor in self.tensors.items()
            if not tensor.dtype.trainable
            or (key.endswith(_BUFFER_ENDINGS) and key.rpartition(".")[2] in BUFFER_NAMES)
        }

    def parameter_counts(self) -> Iterator[tuple[Tensor, int]]:
        """Quantized weights count as the values that they stand for, where the file shows how many."""
        yield from ((tensor, tensor.numel) for tensor in self.parameters.values())
        for one in self.quantized:
            if not isinstance(codes := self.tensors[one.key], Dequantized):
                yield codes, one.values or 0

    @property
    def parameter_count(self) -> int:
        return sum(count for _, count in self.parameter_counts())

    def is_buffer(self, key: str) -> bool:
        return key in self._buffer_keys

    @cached_property
    def paddle_names(self) -> dict[str, str]:
        """Paddle's internal name for each key that has one."""
        table = name_table_of(self.holder)
        names = {key: table.get(key, tensor.traits.paddle_name) for key, tensor in self.tensors.items()}
        return {key: name for key, name in names.items() if type(name) is str}


def are_all_tensors(values: Iterable[Any]) -> bool:
    return all(issubclass(kind, Tensor) for kind in set(map(type, values)))


def is_weight(value: Any) -> bool:
    return isinstance(value, Tensor) or is_special_tensor(value)


def is_step_count(key: str, tensor: Tensor) -> bool:
    """A counter that a model keeps as a float, and that a narrower type would round."""
    return tensor.numel == 1 and tensor.dtype.size >= 4 and re.search(_STEP_COUNT, key) is not None
