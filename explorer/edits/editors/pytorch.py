"""Edits to a torch optimizer, whose file holds its groups and their settings."""

from collections.abc import Callable
from typing import Any

from explorer.core.errors import Refused
from explorer.core.messages import tr
from explorer.edits.editors.base import Moment, OptimizerEditor
from explorer.edits.param_groups import bases, decay, hyperparameters, rates, regrouping, state
from explorer.edits.param_groups.overruled import check_reads_lr
from explorer.edits.param_groups.verdicts import judge_rates
from explorer.edits.tree_changes import rekey
from explorer.training.groups.multipliers import LAYER_DECAY_KEY, MultipliedKey
from explorer.training.naming.sorted_keys import noted_candidates
from explorer.training.optimizers.base import CANDIDATES_KEY, LISTS_OF_PARAMETERS, Group, Slot
from explorer.training.optimizers.pytorch import TorchOptimizer


class TorchEditor(OptimizerEditor[TorchOptimizer]):
    def set_base_rate(self, lr: float, moment: Moment | None) -> None:
        if moment == "peak":
            rates.set_peak_rate(self.draft, self.optimizer, lr)
        else:
            rates.set_present_rate(self.draft, self.optimizer, lr, may_mean_peak=moment is None)

    def set_base_decay(self, value: float) -> None:
        decay.move_base(self.draft, self.optimizer, value)

    def set_multiplier(self, key: MultipliedKey, selector: str, factor: float) -> None:
        if key == "lr":
            check_reads_lr(self.optimizer, None)
        bases.require_base(self.draft, self.optimizer, key, factor)
        optimizer, groups = regrouping.isolate(self.draft, self.optimizer, selector)
        wanted = {group.number: factor for group in groups}
        if key == "lr":
            rates.set_multipliers(self.draft, optimizer, wanted)
        else:
            decay.set_multipliers(self.draft, optimizer, wanted)

    def rate_multipliers(self) -> list[float | None]:
        factors = bases.current(self.draft, self.optimizer, "lr").factors
        return [factors[slot.group] for slot in self.optimizer.slots]

    def set_layered_rates(self, factors: list[float], decay: float, is_evident: bool) -> None:
        check_reads_lr(self.optimizer, None)
        bases.require_base(self.draft, self.optimizer, "lr", decay)
        labels = {position: f"lr x {factor:.12g}" for position, factor in enumerate(factors)}
        by_label = dict(zip(labels.values(), factors, strict=True))
        optimizer, labelled = regrouping.divide(self.draft, self.optimizer, labels)
        rates.set_multipliers(self.draft, optimizer, {at: by_label[label] for at, label in labelled.items()})
        self.draft.edits_of(optimizer).is_layered = decay < 1
        for group in optimizer.groups:
            group.fields.pop(LAYER_DECAY_KEY, None)
            if not is_evident:
                group.fields[LAYER_DECAY_KEY] = decay

    def set_in_groups(self, groups: list[Group], key: str, given: Any) -> None:
        hyperparameters.set_in_groups(self.draft, self.optimizer, groups, key, given)

    def add_initial_lr(self) -> None:
        rates.add_initial_lr(self.draft, self.optimizer)

    def reset_state(self, positions: list[int]) -> None:
        state.reset_state(self.optimizer, positions)

    def remove_state(self, slot: Slot) -> None:
        state.remove_state(self.optimizer, slot)

    def rename_parameters(self, rename: Callable[[str], str]) -> None:
        optimizer = self.optimizer
        held = (group.fields.get(key) for group in optimizer.groups for key in LISTS_OF_PARAMETERS)
        lists = [listed for listed in held if type(listed) is list]
        moves = {name: rename(name) for listed in lists for name in listed if type(name) is str}
        if len(set(moves.values())) < len(moves):
            raise Refused(
                tr(
                    "Two parameters of {optimizer} would get the same name. Rename them apart, or keep the "
                    "prefix.",
                    optimizer=optimizer.path or tr("the optimizer"),
                )
            )
        for listed in lists:
            listed[:] = [moves[name] if type(name) is str else name for name in listed]
        for group in optimizer.groups:
            if noted := noted_candidates(group):
                group.fields[CANDIDATES_KEY] = [tuple(map(rename, names)) for names in noted]
        # A distributed checkpoint keys the state itself by name.
        rekey(optimizer.state, moves)

    def finish(self) -> None:
        judge_rates(self.draft, self.optimizer)
        if self.draft.edits_of(self.optimizer).regrouped:
            regrouping.note_regrouping(self.draft, self.optimizer)
