"""An optimizer, its param groups and its parameters. torch's and Paddle's are each a subclass."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

from explorer.core.dequantized import Dequantized
from explorer.core.messages import tr
from explorer.core.objects import fields_of
from explorer.core.shapes import Shape
from explorer.core.tensor import Tensor
from explorer.core.tree import join
from explorer.formats.values import number
from explorer.training.optimizers import catalog
from explorer.training.values.specs import SettingSpec

# A larger count of steps is damage, and may not convert to an integer.
MAX_STEP = 1e18
_USUAL_EPS = 1e-8
# Takes the place of param_names in groups that an edit made, where some names are open: for each parameter,
# the names that it may have. None are listed where any weight of its shape would do.
CANDIDATES_KEY = "param_candidates"
LISTS_OF_PARAMETERS = ("params", "param_names", CANDIDATES_KEY)


class Slot(NamedTuple):
    """One parameter's place in an optimizer. `key` is what the file knows it by."""

    key: Any
    group: int
    state: dict[Any, Any]
    path: str | None
    # Where the buffers are, if not under their names. Paddle keeps all in one flat dict, and bitsandbytes
    # nests its own. `state` is then a copy.
    buffer_keys: dict[str, str] | None = None

    def buffer_path(self, buffer: str) -> str:
        return join(self.path or "", self.buffer_keys.get(buffer, buffer) if self.buffer_keys else buffer)

    @property
    def step(self) -> int | None:
        found = number(self.state.get("step", self.state.get("n_iter")))
        return int(found) if found is not None and abs(found) < MAX_STEP else None

    @property
    def shape(self) -> Shape | None:
        """The parameter's shape, where its state shows it."""
        if isinstance(self.key, Tensor):
            return self.key.shape
        shapes = {name: value.shape for name, value in self.state.items() if isinstance(value, Tensor)}
        # Both kinds of Adafactor keep one average for the rows and one for the columns.
        if "row_var" in shapes and "col_var" in shapes:
            return shapes["row_var"][:-1] + shapes["col_var"][-1:]
        if "exp_avg_sq_row" in shapes and "exp_avg_sq_col" in shapes:
            return shapes["exp_avg_sq_row"] + shapes["exp_avg_sq_col"][-1:]
        for name in catalog.SHAPED_BUFFERS:
            if name in shapes:
                return shapes[name]
        if "state1" in shapes:
            return shapes["state1"]
        if "func_evals" in self.state:  # LBFGS keeps flat vectors over all its parameters
            return None
        distinct = {shape for shape in shapes.values() if shape not in ((), (1,))}
        return distinct.pop() if len(distinct) == 1 else None


class Group(NamedTuple):
    """A view of one param group: `fields` is the dict in the tree."""

    number: int
    path: str
    fields: dict[Any, Any]

    @property
    def size(self) -> int:
        return len(self.fields["params"])

    @property
    def name(self) -> str | None:
        name = self.fields.get("name", self.fields.get("group_name"))
        return name if type(name) is str else None

    @property
    def lr(self) -> float | None:
        return number(self.fields.get("lr"))

    @property
    def weight_decay(self) -> float | None:
        return number(self.fields.get("weight_decay"))

    @property
    def eps(self) -> float:
        return number(self.fields.get("eps")) or _USUAL_EPS

    @property
    def settings(self) -> dict[str, Any]:
        return {
            key: value
            for key, value in self.fields.items()
            if type(key) is str and key not in LISTS_OF_PARAMETERS
        }


class Optimizer(ABC):
    """A view of one optimizer: `fields` is the dict in the tree."""

    # A fixed word, for JSON. Code asks for one of the properties below instead.
    framework: ClassVar[str]
    # Whether the file holds param groups with their settings. If not, those exist only in the script.
    saves_groups: ClassVar[bool] = False
    # Whether a slot's key is the framework's internal name for the parameter, and so not its position.
    keys_are_internal_names: ClassVar[bool] = False
    # Whether a parameter without state starts afresh at the next step. If not, loading fails.
    recreates_missing_state: ClassVar[bool] = False
    buffer_meanings: ClassVar[Mapping[str, str]]

    def __init__(
        self,
        path: str,
        fields: dict[Any, Any],
        groups: list[Group],
        slots: list[Slot],
        class_name: str | None = None,
    ) -> None:
        self.path = path
        self.fields = fields
        self.groups = groups
        self.slots = slots
        # With its module, for an optimizer that was pickled whole.
        self.class_name = class_name

    @cached_property
    @abstractmethod
    def kind(self) -> str:
        """Its class, such as "AdamW". A fixed word; people are shown `title`."""

    @property
    def title(self) -> str:
        if self.kind == catalog.UNKNOWN:
            return tr("unknown optimizer")
        return tr("Adam or AdamW") if self.kind == catalog.ADAM_OR_ADAMW else self.kind

    @property
    def is_known(self) -> bool:
        return self.class_name.startswith("torch.optim.") if self.class_name else self.kind != catalog.UNKNOWN

    @property
    def state(self) -> dict[Any, Any]:
        return fields_of(self.fields.get("state")) or {}

    @property
    def buffer_names(self) -> set[str]:
        return {name for slot in self.slots for name in slot.state}

    @property
    def library(self) -> str | None:
        """A fixed word, for an optimizer that is known not to be the framework's own."""
        return None

    @cached_property
    def low_bit_forms(self) -> list[str]:
        """How its moments are quantized, in fixed words such as "torchao 4-bit"."""
        values = (value for slot in self.slots for value in slot.state.values())
        return list(dict.fromkeys(value.form for value in values if isinstance(value, Dequantized)))

    def buffer_meaning(self, name: str) -> str:
        return self.buffer_meanings.get(name, "")

    def setting_spec(self, key: str) -> SettingSpec | None:
        """One key can mean different things to different optimizers."""
        return catalog.HYPERPARAMETERS.get(key)

    def setting_meaning(self, key: str) -> str:
        spec = self.setting_spec(key)
        return spec.meaning if spec else catalog.meaning(key)

    @property
    def master_weights(self) -> dict[Any, Any]:
        """The float32 copies that it keeps of narrower weights, by the slots' keys."""
        return {}

    @property
    def computes_own_rate(self) -> bool:
        return bool(self.state) if self.kind == "Rprop" else self.has_relative_step

    @property
    def has_relative_step(self) -> bool:
        return any(group.fields.get("relative_step") is True for group in self.groups)

    @property
    def base_settings(self) -> Group | None:
        """The defaults, where a wrapper saves them and schedules them as one more group."""
        return None

    @property
    def scheduled_groups(self) -> list[Group]:
        base = self.base_settings
        return [*self.groups, base] if base else self.groups

    def settings_by_path(self) -> dict[str, dict[Any, Any]]:
        """Each dict in the tree that holds hyperparameters: the groups and the defaults."""
        return {}

    @property
    def base_group(self) -> Group | None:
        """The group with the most tensors, of those that are not frozen at 0; of equals, the first."""
        rated = [group for group in self.groups if group.lr is not None]
        return max(rated, key=lambda group: (bool(group.lr), group.size), default=None)

    @cached_property
    def members(self) -> list[range]:
        """For each group, the positions of its parameters in `slots`."""
        ranges, start = [], 0
        for group in self.groups:
            ranges.append(range(start, start + group.size))
            start += group.size
        return ranges
