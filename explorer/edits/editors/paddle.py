"""Edits to a .pdopt, which holds no groups and only a scheduler's position. Most belong in the script."""

from collections.abc import Callable
from typing import Any

from explorer.core.errors import Refused, ValueNeeded, WouldNotHold
from explorer.core.messages import tr
from explorer.core.remedies import Remedy
from explorer.edits import scripts
from explorer.edits.editors.base import Moment, OptimizerEditor
from explorer.edits.tree_changes import filled_like
from explorer.formats.values import number
from explorer.training.groups.multipliers import MultipliedKey
from explorer.training.optimizers import catalog
from explorer.training.optimizers.base import Group, Slot
from explorer.training.optimizers.paddle import PADDLE_SCHEDULER, PaddleOptimizer
from explorer.training.values.parsing import checked, rate
from explorer.training.values.plain import store, tidy
from explorer.training.verdict import Verdict
from explorer.training.weights.name_table import name_table_of

_STARTING_AT_ONE = ("beta1_pow", "beta2_pow", "momentum_decay_pow", "mu_product", "rho")
_STARTING_AT_BETAS = ("beta1_pow_acc", "beta2_pow_acc")
# Only an example, for the type and length of what is typed.
_BETAS = (0.9, 0.999)


class PaddleEditor(OptimizerEditor[PaddleOptimizer]):
    def set_base_rate(self, lr: float, moment: Moment | None) -> None:
        if moment == "peak":
            raise _holds_no_peak(lr)
        schedule, old = self.optimizer.schedule, self.optimizer.groups[0].lr
        if schedule is None:
            raise WouldNotHold(tr("This Paddle file holds no learning rate."), f"optimizer.set_lr({lr!r})")
        if lr == old:
            return
        is_plateau = "num_bad_epochs" in schedule and "last_lr" in schedule
        if not is_plateau:
            raise _recomputes_rate(tidy(lr / old)) if old else _holds_no_peak(lr)
        store(schedule, "last_lr", lr)
        self.draft.judge("yes", tr("Paddle's ReduceOnPlateau goes on from the saved rate."))
        self.draft.refresh()

    def set_base_decay(self, value: float) -> None:
        # Not translated: code.
        code = f"weight_decay={value!r}  # the optimizer's argument"
        raise WouldNotHold(tr("A Paddle file holds no weight decay."), code)

    def set_multiplier(self, key: MultipliedKey, selector: str, factor: float) -> None:
        """They are refused together at the end, with the code for all of them."""
        for position in self.draft.select(self.optimizer, selector):
            self.draft.edits_of(self.optimizer).script_multipliers.setdefault(position, {})[key] = factor

    def set_in_groups(self, groups: list[Group], key: str, given: Any) -> None:
        if key == "lr":
            self.set_base_rate(rate(given, key), "now")
        elif key == "betas":
            self.draft.edits_of(self.optimizer).betas = checked(
                catalog.HYPERPARAMETERS[key], _BETAS, given, key
            )
        else:
            # Not translated: code.
            code = f"# Pass {key} = {given} when the optimizer is built.".replace("\n", " ")
            raise WouldNotHold(tr("A Paddle file holds no {key}.", key=key), code)

    def add_initial_lr(self) -> None:
        raise Refused(tr("Paddle has no initial_lr."))

    def reset_state(self, positions: list[int]) -> None:
        """Paddle insists on finding every accumulator, so each gets its starting value."""
        starts = self._starting_values()
        for position in positions:
            slot = self.optimizer.slots[position]
            for name, key in (slot.buffer_keys or {}).items():
                self.optimizer.fields[key] = filled_like(slot.state[name], starts.get(name, 0))

    def _starting_values(self) -> dict[str, float]:
        """Of the accumulators that do not start at 0."""
        buffers = self.optimizer.buffer_names
        if "learning_rates" in buffers:
            raise Refused(
                tr("Paddle's Rprop starts afresh from the script's learning_rate, which the file lacks.")
            )
        starts = dict.fromkeys(_STARTING_AT_ONE, 1.0)
        if _STARTING_AT_BETAS[0] in buffers:
            names = [name for name in _STARTING_AT_BETAS if name in buffers]
            starts.update(zip(names, self._betas(names), strict=False))
        return starts

    def _betas(self, power_names: list[str]) -> tuple[float, ...]:
        from explorer.training.optimizers.paddle_powers import recovered_betas

        edits, slots = self.draft.edits_of(self.optimizer), self.optimizer.slots
        powers = {tuple(number(slot.state.get(name)) or 0.0 for name in power_names) for slot in slots}
        betas = edits.betas or recovered_betas([None] * len(power_names), powers)
        if betas is None:
            raise ValueNeeded(
                tr("Paddle starts Adam's state afresh from the betas, which the file does not show."),
                "betas",
                tr(
                    "Give it with {betas}, as the Paddle script has them.",
                    betas=Remedy("set", blank="betas=BETA1,BETA2"),
                ),
            )
        edits.used_betas = True
        return betas

    def remove_state(self, slot: Slot) -> None:
        fields = self.optimizer.fields
        for key in (slot.buffer_keys or {}).values():
            fields.pop(key, None)
            name_table_of(fields).pop(key, None)
        self.optimizer.master_weights.pop(slot.key, None)

    def rename_parameters(self, rename: Callable[[str], str]) -> None:
        """Its state goes by internal names, which stay as they are."""

    def finish(self) -> None:
        edits = self.draft.edits_of(self.optimizer)
        if edits.script_multipliers:
            code = scripts.paddle_multipliers(self.draft.naming(self.optimizer), edits.script_multipliers)
            raise WouldNotHold(
                tr("A Paddle file holds no param groups, so it cannot hold multipliers."), code
            )
        if edits.betas and not edits.used_betas:
            # Not translated: code.
            code = f"beta1, beta2 = {edits.betas!r}  # the optimizer's arguments"
            raise WouldNotHold(tr("A Paddle file holds no betas."), code)


def schedule_verdict(path: str) -> Verdict | None:
    """For a changed value in the dict at `path`, if that is a Paddle scheduler's."""
    if not path.endswith(PADDLE_SCHEDULER):
        return None
    return Verdict(
        "depends",
        tr(
            "Paddle's ReduceOnPlateau, LinearLR and CosineAnnealingDecay go on from last_lr. Its other "
            "schedulers work the rate out from last_epoch at their next step."
        ),
    )


def _holds_no_peak(lr: float) -> WouldNotHold:
    # Not translated: code.
    code = (
        f"# Build the scheduler, or else the optimizer, with learning_rate={lr!r}. Give a warm-up that "
        "end_lr."
    )
    return WouldNotHold(tr("A Paddle file does not hold the rate that the script gave."), code)


def _recomputes_rate(factor: float) -> WouldNotHold:
    """Scaling what the optimizer reads suits every scheduler, and leaves its saved state as it is."""
    # Not translated: code.
    code = (
        "class Scaled(type(scheduler)):  # keep this for later resumes too\n"
        "    def __call__(self):\n"
        f"        return {factor!r} * super().__call__()\n"
        "scheduler.__class__ = Scaled"
    )
    return WouldNotHold(
        tr("Paddle's schedulers recompute the rate at their next step, from a base_lr that is not saved."),
        code,
    )
