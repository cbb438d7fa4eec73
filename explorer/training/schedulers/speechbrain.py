"""SpeechBrain's own schedulers. Each gives all groups one rate, and only some save where that comes from."""

import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from explorer.core import text
from explorer.core.errors import WouldNotHold
from explorer.core.messages import tr
from explorer.formats.values import number
from explorer.training.optimizers.base import Optimizer
from explorer.training.schedulers.base import Scheduler


class _Class(NamedTuple):
    name: str
    # All that it saves.
    keys: str
    # Those that its rates are in proportion to. The first is the schedule's peak, or its present rate.
    rates: tuple[str, ...] = ()
    # Whether it saves only its step. Then what the recipe's hparams call its rates, if they give any.
    saves_only_step: bool = False
    configured_as: tuple[str, ...] = ()


_NEW_BOB = _Class("NewBobScheduler", "hyperparam_value metric_values current_patient", ("hyperparam_value",))
# Not translated: names and keys.
_CLASSES = (
    _NEW_BOB,
    _Class("ReduceLROnPlateau", "losses anchor patience_counter"),
    _Class(
        "LinearWarmupScheduler",
        "initial_value num_warmup_steps num_training_steps current_step",
        ("initial_value",),
    ),
    _Class(
        "WarmAndExpDecayLRSchedule",
        "base_lr n_warmup_steps decay_factor decay_steps current_step",
        ("base_lr",),
    ),
    _Class("WarmCoolDecayLRSchedule", "base_lr warmup power cooldown total_steps", ("base_lr",)),
    _Class(
        "TriStageLRSchedule",
        "peak_lr warmup_steps hold_steps decay_steps total_steps init_lr_scale final_lr_scale init_lr "
        "warmup_rate decay_factor",
        ("peak_lr", "init_lr", "warmup_rate"),
    ),
    # Its interval, linear and cosine relatives save the same.
    _Class("NoamScheduler", "losses n_steps", saves_only_step=True, configured_as=("lr_initial",)),
    _Class(
        "CyclicLRScheduler",
        "losses clr_iterations",
        saves_only_step=True,
        configured_as=("base_lr", "max_lr"),
    ),
    _Class("InverseSquareRootScheduler", "n_steps", saves_only_step=True),
)
_BY_KEYS = {frozenset(one.keys.split()): one for one in _CLASSES}
_MAX_KEYS = max(map(len, _BY_KEYS))


class SpeechBrainScheduler(Scheduler):
    accounts_for_rates = False

    def __init__(self, path: str, fields: dict[Any, Any]) -> None:
        super().__init__(path, fields)
        self._class = _BY_KEYS[frozenset(fields)]

    @staticmethod
    def is_saved_as(path: str, fields: dict[Any, Any]) -> bool:
        if len(fields) > _MAX_KEYS:
            return False
        # ScheduledLoss saves what InverseSquareRootScheduler does.
        return frozenset(fields) in _BY_KEYS and (len(fields) > 1 or "loss" not in path)

    @property
    def rule(self) -> str:
        return f"SpeechBrain {self._class.name}"

    @property
    def shared_rate_keys(self) -> Sequence[str]:
        return self._class.rates

    @property
    def peak(self) -> float | None:
        rates = self._class.rates
        return number(self.fields[rates[0]]) if rates and self._class is not _NEW_BOB else None

    def fits(self, optimizer: Optimizer) -> bool:
        if self._class is not _NEW_BOB:
            return True
        value = number(self.fields["hyperparam_value"]) or 0
        return all(math.isclose(value, group.lr or 0) for group in optimizer.groups)

    def check_rates(self, factors: Sequence[float]) -> None:
        factor = factors[0]
        if not all(math.isclose(one, factor) for one in factors):
            # Not translated: code.
            code = (
                "# After each call of the scheduler, and of update_learning_rate:\n"
                f"for group, factor in zip(self.optimizer.param_groups, {list(factors)!r}):\n"
                '    group["lr"] *= factor'
            )
            raise WouldNotHold(tr("SpeechBrain's schedulers give every group the same lr."), code)
        # A rate of 0 can be neither left nor reached by scaling what the scheduler saves.
        if self._class.saves_only_step or (self._class.rates and factor in (0, 1)):
            raise WouldNotHold(self._overrules(), self._config_change(factor))

    def _overrules(self) -> str:
        if self._class.saves_only_step:
            return tr(
                "The scheduler in {file} computes every rate from the recipe's hparams, and saves only its "
                "step.",
                file=self.path,
            )
        return tr("The scheduler in {file} would put its own rate back.", file=self.path)

    def _config_change(self, factor: float) -> str:
        """Not translated: code."""
        name = re.sub(r"\W", "_", self.path.removesuffix(".ckpt"))
        if not self._class.configured_as:
            return f'# In the script, stop calling the scheduler "{name}", and set group["lr"] there.'
        lines = [f"#   multiply {key} by {text.number(factor, 12)}" for key in self._class.configured_as]
        return "\n".join([f'# In the hparams file, for the scheduler that is saved as "{name}":', *lines])
