"""Edits to a .pdopt, which holds no groups and only a scheduler's position. Most belong in the script."""

from collections.abc import Callable
from typing import Any

from explorer.core.errors import Refused, ValueNeeded, WouldNotHold
from explorer.core.messages import sentences, tr
from explorer.core.remedies import Remedy
from explorer.core.tree import join
from explorer.edits.draft import Draft
from explorer.edits.editors.base import Moment, OptimizerEditor
from explorer.edits.tree_changes import filled_like, rekey
from explorer.formats.paddle.specs import PADDLE_SCHEDULER
from explorer.formats.values import number
from explorer.training.groups.multipliers import MultipliedKey
from explorer.training.optimizers import catalog
from explorer.training.optimizers.base import Group, Slot
from explorer.training.optimizers.discovery import optimizers
from explorer.training.optimizers.paddle import PaddleOptimizer, goes_by_weights_key
from explorer.training.run.settings import TRAINING_ARGUMENTS, settings_in
from explorer.training.trainers import trainer_of
from explorer.training.values.parsing import checked, rate
from explorer.training.values.plain import store, tidy
from explorer.training.verdict import Verdict
from explorer.training.weights.name_table import name_table_of

_STARTING_AT_ONE = ("beta1_pow", "beta2_pow", "momentum_decay_pow", "mu_product", "rho")
_STARTING_AT_BETAS = ("beta1_pow_acc", "beta2_pow_acc")
# Only an example, for the type and length of what is typed.
_BETAS = (0.9, 0.999)
_BY_SCHEDULER = Verdict(
    "depends",
    tr(
        "Paddle's ReduceOnPlateau, LinearLR and CosineAnnealingDecay go on from last_lr. Its other "
        "schedulers work the rate out from last_epoch at their next step."
    ),
)


class PaddleEditor(OptimizerEditor[PaddleOptimizer]):
    def set_base_rate(self, lr: float, moment: Moment | None) -> None:
        if moment == "peak":
            raise self._holds_no_peak(lr)
        schedule, old = self.optimizer.schedule, self.optimizer.groups[0].lr
        if schedule is None:
            raise WouldNotHold(tr("This Paddle file holds no learning rate."), f"optimizer.set_lr({lr!r})")
        if lr == old:
            return
        is_plateau = "num_bad_epochs" in schedule and "last_lr" in schedule
        if not is_plateau:
            raise self._recomputes_rate(lr, tidy(lr / old)) if old else self._holds_no_peak(lr)
        store(schedule, "last_lr", lr)
        self.draft.judge("yes", tr("Paddle's ReduceOnPlateau goes on from the saved rate."))
        self.draft.refresh()

    def _in_config(self, **settings: Any) -> str | None:
        """What to add to the trainer's command, if it is known to take all of these."""
        trainer = trainer_of(self.draft.checkpoint)
        changes = [trainer.setting_to(key, value) for key, value in settings.items()]
        return " ".join(filter(None, changes)) if all(changes) else None

    def _holds_no_peak(self, lr: float) -> WouldNotHold:
        # Not translated: code.
        code = self._in_config(lr=lr) or (
            f"# Build the scheduler, or else the optimizer, with learning_rate={lr!r}. Give a warm-up that "
            "end_lr."
        )
        return WouldNotHold(tr("A Paddle file does not hold the rate that the script gave."), code)

    def _recomputes_rate(self, lr: float, factor: float) -> WouldNotHold:
        trainer = trainer_of(self.draft.checkpoint)
        code = trainer.scaling_rate(factor, settings_in(self.draft.checkpoint, TRAINING_ARGUMENTS))
        if code is None:
            return _scale_in_script(factor)
        saved_rate = Remedy("set", blank=f"{join(self.optimizer.schedule_path, 'last_lr')}={lr!r}")
        reason = sentences(
            tr("{trainer} works the rate out from its config again when it resumes.", trainer=trainer.name),
            tr("Its first step still takes the saved rate, which {set} changes.", set=saved_rate),
            tr("A cosine schedule without warm-up goes on from that rate throughout.")
            if trainer.may_keep_saved_rate
            else None,
        )
        return WouldNotHold(reason, code)

    def set_base_decay(self, value: float) -> None:
        # Not translated: code.
        code = self._in_config(weight_decay=value) or f"weight_decay={value!r}  # the optimizer's argument"
        raise WouldNotHold(tr("A Paddle file holds no weight decay."), code)

    def set_multiplier(self, key: MultipliedKey, selector: str, factor: float) -> None:
        """They are refused together at the end, with the code for all of them."""
        for position in self.draft.select(self.optimizer, selector):
            self.draft.edits_of(self.optimizer).script_multipliers.setdefault(position, {})[key] = factor

    def rate_multipliers(self) -> list[float | None]:
        wanted = self.draft.edits_of(self.optimizer).script_multipliers
        return [wanted.get(position, {}).get("lr", 1.0) for position in range(len(self.optimizer.slots))]

    def set_layered_rates(self, factors: list[float], decay: float, is_evident: bool) -> None:
        for position, factor in enumerate(factors):
            self.draft.edits_of(self.optimizer).script_multipliers.setdefault(position, {})["lr"] = factor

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
            if key in ("eps", "weight_decay"):
                code = self._in_config(**{key: rate(given, key)}) or code
            raise WouldNotHold(tr("A Paddle file holds no {key}.", key=key), code)

    def add_initial_lr(self) -> None:
        raise Refused(tr("Paddle has no initial_lr."))

    def reset_state(self, positions: list[int]) -> None:
        """Paddle insists on finding every accumulator, so each gets its starting value."""
        starts = self.starting_values()
        for position in positions:
            slot = self.optimizer.slots[position]
            for name, key in (slot.buffer_keys or {}).items():
                self.optimizer.fields[key] = filled_like(slot.state[name], starts.get(name, 0))

    def starting_values(self) -> dict[str, float]:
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
        """Most state goes by internal names, which stay as they are."""
        slots = list(filter(goes_by_weights_key, self.optimizer.slots))
        names = {slot.key: rename(slot.key) for slot in slots}
        keys = ((slot.key, key) for slot in slots for key in (slot.buffer_keys or {}).values())
        rekey(self.optimizer.fields, {key: names[old] + key[len(old) :] for old, key in keys})
        rekey(self.optimizer.master_weights, names)

    def finish(self) -> None:
        edits = self.draft.edits_of(self.optimizer)
        if edits.script_multipliers:
            from explorer.edits.scripts.paddle import paddle_multipliers

            code = paddle_multipliers(
                self.optimizer, self.draft.naming(self.optimizer), edits.script_multipliers
            )
            raise WouldNotHold(
                tr("A Paddle file holds no param groups, so it cannot hold multipliers."), code
            )
        if edits.betas and not edits.used_betas:
            # Not translated: code.
            code = f"beta1, beta2 = {edits.betas!r}  # the optimizer's arguments"
            code = self._in_config(beta1=edits.betas[0], beta2=edits.betas[1]) or code
            raise WouldNotHold(tr("A Paddle file holds no betas."), code)


def verdict_on_schedule(draft: Draft, path: str) -> Verdict | None:
    """For a changed value, if it is a Paddle scheduler's. Refuses one that another file would overrule."""
    holder, _, key = path.rpartition("/")
    found = [one for one in optimizers(draft.checkpoint) if isinstance(one, PaddleOptimizer)]
    for optimizer in found:
        if holder == join(optimizer.path, PADDLE_SCHEDULER) and not optimizer.has_own_schedule:
            raise Refused(
                tr(
                    "A resume loads {file} after this, and takes {key} from there. Set {path} instead.",
                    file=optimizer.schedule_path,
                    key=key,
                    path=join(optimizer.schedule_path, key),
                )
            )
    if not holder.endswith(PADDLE_SCHEDULER) and all(holder != one.schedule_path for one in found):
        return None
    return _BY_SCHEDULER


def _scale_in_script(factor: float) -> WouldNotHold:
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
