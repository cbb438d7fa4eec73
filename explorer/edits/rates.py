"""Edits of the learning rate, and of the multipliers that give groups their rate and decay."""

from dataclasses import dataclass

from explorer.core.errors import ChoiceNeeded
from explorer.core.messages import tr
from explorer.core.remedies import Remedy
from explorer.edits.draft import Draft, Edit
from explorer.edits.editors import editor_at
from explorer.edits.editors.base import Moment
from explorer.training.groups.multipliers import MultipliedKey
from explorer.training.selecting.selectors import KindIsOpen
from explorer.training.values.parsing import rate


@dataclass(frozen=True)
class SetBaseRate(Edit):
    """Scales the whole schedule of every group, so that the base group has this rate now or at its peak."""

    value: float | str
    # None is now, unless the user may have meant the peak.
    moment: Moment | None = None
    optimizer: str | None = None

    @property
    def label(self) -> str:
        if self.moment == "peak":
            return tr("Set peak lr to {value}", value=self.value)
        return tr("Set base lr to {value}", value=self.value)

    def apply(self, draft: Draft) -> None:
        lr = rate(self.value, tr("The base lr"))
        editor_at(draft, self.optimizer).set_base_rate(lr, self.moment)


@dataclass(frozen=True)
class SetMultiplier(Edit):
    """A group's lr is lr_mult × the base lr, and its weight_decay is decay_mult × the base decay."""

    setting: MultipliedKey
    selector: str
    value: float | str
    optimizer: str | None = None

    @property
    def label(self) -> str:
        if self.setting == "lr":
            return tr("Set lr × of {selector} to {value}", selector=self.selector, value=self.value)
        return tr("Set decay × of {selector} to {value}", selector=self.selector, value=self.value)

    def apply(self, draft: Draft) -> None:
        factor = rate(self.value, tr("A multiplier"))
        try:
            editor_at(draft, self.optimizer).set_multiplier(self.setting, self.selector, factor)
        except KindIsOpen as unsettled:
            option = f"{self.setting}_mult"
            answers = [Remedy(option, {selector: self.value}) for selector in unsettled.selectors]
            raise ChoiceNeeded(unsettled.question, option, answers) from None


@dataclass(frozen=True)
class AddInitialLr(Edit):
    """A scheduler built with last_epoch > -1 insists on this key."""

    optimizer: str | None = None

    @property
    def label(self) -> str:
        return tr("Add initial_lr")

    def apply(self, draft: Draft) -> None:
        editor_at(draft, self.optimizer).add_initial_lr()
