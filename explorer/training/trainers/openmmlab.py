"""mmengine, and mmcv 1.x before it."""

import re
from typing import Any

from explorer.core.errors import WouldNotHold
from explorer.core.objects import fields_of
from explorer.training.trainers.base import RateChange, Trainer
from explorer.training.verdict import Verdict


class Mmengine(Trainer):
    name = "mmengine"
    marks = frozenset({"meta", "message_hub"})
    groups_from_config = True
    schedules_defaults = True

    @property
    def keeps_settings(self) -> bool:
        return True

    @property
    def planned_lengths(self) -> list[Any]:
        saved = fields_of(self.section("message_hub").get("runtime_info")) or {}
        return [saved.get("max_epochs"), saved.get("max_iters")]

    def rate_verdict(self) -> Verdict | None:
        if self.top.get("param_schedulers") or not self.section("meta").get("cfg"):
            return None
        if re.search(r"^param_scheduler = (?!None|\[\])", str(self.section("meta")["cfg"]), re.MULTILINE):
            return None
        return Verdict("yes", "mmengine restores the groups on resuming, and the run has no scheduler.")

    def averaged_and_raw(self) -> tuple[str, str] | None:
        """EMAHook swaps the two before it saves."""
        return ("state_dict", "ema_state_dict") if "ema_state_dict" in self.top else None


class Mmcv(Trainer):
    name = "mmcv"
    marks = frozenset({"meta", "state_dict"})
    groups_from_config = True

    @property
    def keeps_settings(self) -> bool:
        return "mmcv_version" in self.section("meta")

    @property
    def config_text(self) -> str:
        config = self.section("meta").get("config")
        return config if type(config) is str else ""

    @property
    def _schedule(self) -> str:
        found = re.search(r"^lr_config = (.*(\n\s.*)*)", self.config_text, re.MULTILINE)
        return found[1] if found else ""

    def check_rates(self, change: RateChange) -> None:
        if re.search(r"policy=['\"][oO]neCycle", self._schedule):
            raise WouldNotHold(
                "mmcv's OneCycle policy takes its rates from the config, not from the checkpoint.",
                "# In lr_config, multiply each group's max_lr by: " + ", ".join(map(repr, change.factors)),
            )

    def check_momentum(self, group: dict[Any, Any]) -> None:
        if "initial_momentum" in group:
            raise WouldNotHold("mmcv's momentum hook overwrites the momentum.", "momentum_config = None")

    def rate_verdict(self) -> Verdict | None:
        if not self.keeps_settings:
            return None
        if not self._schedule:
            return Verdict(
                "depends",
                "mmcv computes each rate from initial_lr, which was changed, unless the policy in your "
                "lr_config is OneCycle.",
            )
        if re.search(r"\bmin_lr=(?!0\.?0*\s*[,)]|None)", self._schedule):
            return Verdict(
                "approximately",
                "mmcv computes each rate from initial_lr, which was changed, but the config's min_lr stays.",
            )
        return Verdict("yes", "mmcv computes each rate from initial_lr, which was changed.")
