"""Edits of the learning rate, and of the multipliers that give groups their rate and decay."""

from dataclasses import dataclass

from explorer.core.errors import ChoiceNeeded, Refused
from explorer.core.messages import tr
from explorer.core.remedies import Remedy
from explorer.edits.depths import ParameterDepths
from explorer.edits.draft import Draft, Edit
from explorer.edits.editors import editor_at, editor_of
from explorer.edits.editors.base import Moment
from explorer.training.groups.multipliers import MultipliedKey
from explorer.training.naming.results import INFERRED_NOTE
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
class SetLayerDecay(Edit):
    """Each block gets `value` times the rate of the next, on top of its multiplier.

    It takes the place of a layer-wise decay that the groups have already, so 1 takes that away.
    """

    value: float | str
    optimizer: str | None = None

    @property
    def label(self) -> str:
        return tr("Set layer-wise decay to {value}", value=self.value)

    def apply(self, draft: Draft) -> None:
        decay = layer_decay(self.value)
        optimizer = draft.optimizer(self.optimizer)
        editor, naming = editor_of(draft, optimizer), draft.naming(optimizer)
        depths, present = ParameterDepths(optimizer, naming), editor.rate_multipliers()
        by_slot, earlier = depths.required(), depths.decay_in(present)
        if decay == earlier:
            return
        if not depths.can_decay_by(decay):
            raise Refused(tr("With so small a layer-wise decay, the first blocks would have no rate left."))
        if naming.is_inferred:
            draft.note(INFERRED_NOTE)
        pairs = zip(present, by_slot, strict=True)
        factors = [float(f"{(own or 0) * (decay / earlier) ** depth:.12g}") for own, depth in pairs]
        editor.set_layered_rates(factors, decay, decay == 1 or depths.decay_in(factors, noted=False) == decay)


@dataclass(frozen=True)
class SetBackboneRate(Edit):
    """As an lr multiplier, but a layer-wise decay stays on top of it."""

    selector: str
    value: float | str
    optimizer: str | None = None

    @property
    def label(self) -> str:
        return SetMultiplier("lr", self.selector, self.value).label

    def apply(self, draft: Draft) -> None:
        optimizer = draft.optimizer(self.optimizer)
        present = editor_of(draft, optimizer).rate_multipliers()
        decay = ParameterDepths(optimizer, draft.naming(optimizer)).decay_in(present)
        edits: list[Edit] = [SetMultiplier("lr", self.selector, self.value, self.optimizer)]
        if decay < 1:
            edits = [SetLayerDecay(1, self.optimizer), *edits, SetLayerDecay(decay, self.optimizer)]
        for edit in edits:
            edit.apply(draft)


def layer_decay(given: float | str) -> float:
    decay = rate(given, tr("The layer-wise decay"))
    if not 0 < decay <= 1:
        raise Refused(tr("The layer-wise decay must be above 0 and at most 1, such as 0.75."))
    return decay


@dataclass(frozen=True)
class AddInitialLr(Edit):
    """A scheduler built with last_epoch > -1 insists on this key."""

    optimizer: str | None = None

    @property
    def label(self) -> str:
        return tr("Add initial_lr")

    def apply(self, draft: Draft) -> None:
        editor_at(draft, self.optimizer).add_initial_lr()
