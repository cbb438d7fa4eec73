"""An optimizer as torch saves it: param groups with their settings, and each parameter's state."""

from functools import cached_property
from typing import Any

from explorer.core import text
from explorer.core.objects import Record, fields_of
from explorer.core.tensor import Tensor
from explorer.core.tree import SCALARS, join, key_text
from explorer.formats.quantized import quantized_among
from explorer.training.optimizers import catalog, libraries, optim_wrapper
from explorer.training.optimizers.base import Group, Optimizer, Slot
from explorer.training.values.specs import SettingSpec

# The keys of an optimizer's own dict that may hold tensors.
STATE_KEYS = ("state", "defaults", optim_wrapper.BASE_KEY)
# bitsandbytes keeps its buffers under this key, where FSDP leaves them alone.
_NESTED_STATE = "__bnb_optimizer_quant_state__"


class TorchOptimizer(Optimizer):
    framework = "torch"
    saves_groups = True
    recreates_missing_state = True
    buffer_meanings = catalog.BUFFERS

    @cached_property
    def kind(self) -> str:
        if self.class_name:
            return self.class_name.rpartition(".")[2]
        if self._of_library:
            return self._of_library.kind
        return catalog.recognise([group.fields for group in self.groups], self.buffer_names)

    @cached_property
    def _of_library(self) -> libraries.LibraryOptimizer | None:
        return libraries.recognise(self.groups[0].fields, self.buffer_names) if self.groups else None

    @property
    def library(self) -> str | None:
        if self._of_library:
            return self._of_library.library
        # torchao's optimizers are Adam, but for how they keep the moments of large parameters, and the rate.
        group = self.groups[0].fields if self.groups else {}
        if "amsgrad" in group and "maximize" not in group and isinstance(group.get("lr"), Tensor):
            return "torchao"
        return next((form.split()[0] for form in self.low_bit_forms), None)

    @property
    def title(self) -> str:
        """As in "torchao 8-bit Adam"."""
        name = self._of_library.title if self._of_library and not self.class_name else None
        name = name or super().title
        if not self.low_bit_forms:
            return f"torchao {name}" if self.library == "torchao" else name
        return f"{text.listed(self.low_bit_forms)} {name.removeprefix(f'{self.library} ')}"

    def buffer_meaning(self, name: str) -> str:
        own = self._of_library.buffers.get(name) if self._of_library else None
        return own or super().buffer_meaning(name)

    def setting_spec(self, key: str) -> SettingSpec | None:
        own = self._of_library.settings.get(key) if self._of_library else None
        return own or super().setting_spec(key)

    @property
    def base_settings(self) -> Group | None:
        return optim_wrapper.base_settings(self)

    def settings_by_path(self) -> dict[str, dict[Any, Any]]:
        found = {group.path: group.fields for group in self.groups}
        for key in ("defaults", optim_wrapper.BASE_KEY):
            found[join(self.path, key)] = fields_of(self.fields.get(key)) or {}
        return found


def as_torch_optimizer(path: str, holder: Any, fields: dict[Any, Any]) -> TorchOptimizer | None:
    """`fields` has a key called param_groups. None if that is not what torch keeps there."""
    if type(fields["param_groups"]) is not list:
        return None
    groups = []
    for position, listed in enumerate(fields["param_groups"]):
        settings = fields_of(listed)
        if settings is None or not isinstance(settings.get("params"), list | tuple):
            return None
        groups.append(Group(position, join(path, f"param_groups/{position}"), settings))
    state = fields_of(fields.get("state")) or {}
    positions = {key: position for position, key in enumerate(state)}
    slots, prefix = [], join(path, "state/")
    for group in groups:
        for key in group.fields["params"]:
            if type(key) not in SCALARS and not isinstance(key, Tensor | Record):
                return None
            if key in positions:
                state_path = prefix + key_text(key, positions[key])
                slots.append(_slot(key, group.number, fields_of(state[key]) or {}, state_path))
            else:
                slots.append(Slot(key, group.number, {}, None))
    is_pickled = type(holder) is Record and holder.entries is None
    return TorchOptimizer(path, fields, groups, slots, holder.class_name if is_pickled else None)


def _slot(key: Any, group: int, state: dict[Any, Any], path: str) -> Slot:
    """The moments of bitsandbytes are shown as any others are: not nested, and without their scales."""
    nested = fields_of(state.get(_NESTED_STATE))
    if nested is None and "state1" not in state:
        return Slot(key, group, state, path)
    buffers = state | (nested or {})
    hidden = {_NESTED_STATE, *(scale for one in quantized_among(buffers) for scale in one.scale_keys)}
    shown = {name: value for name, value in buffers.items() if name not in hidden}
    return Slot(key, group, shown, path, {name: join(_NESTED_STATE, name) for name in nested or ()})
