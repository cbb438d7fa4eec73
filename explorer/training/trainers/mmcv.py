"""mmcv 1.x, the forerunner of mmengine. It saves no scheduler, but its config as Python source."""

import re
from typing import Any

from explorer.core.errors import WouldNotHold
from explorer.core.messages import tr
from explorer.training.trainers.base import Trainer
from explorer.training.trainers.configs import RateChange
from explorer.training.trainers.mmengine import ParamwiseCfg
from explorer.training.verdict import Verdict


class Mmcv(Trainer):
    name = "mmcv"
    marks = frozenset({"meta", "state_dict"})

    counter_sections = ("meta",)
    group_config = ParamwiseCfg()

    def _assigned_to(self, variable: str) -> str:
        """The source of what the config assigns to `variable`."""
        config = self.section("meta").get("config")
        if type(config) is not str:
            return ""
        found = re.search(rf"^{variable} = (.*(\n\s.*)*)", config, re.MULTILINE)
        return found[1] if found else ""

    def configured(self, key: str) -> list[float]:
        spelled = re.findall(rf"\b{key}=(\d+\.?\d*(?:e[-+]?\d+)?)", self._assigned_to("optimizer"))
        return list(map(float, spelled))

    @property
    def keeps_settings(self) -> bool:
        return "mmcv_version" in self.section("meta")

    def check_rates(self, change: RateChange) -> None:
        if not re.search(r"policy=['\"][oO]neCycle", self._assigned_to("lr_config")):
            return
        # Not translated: code.
        code = "# In lr_config, multiply each group's max_lr by: " + ", ".join(map(repr, change.factors))
        raise WouldNotHold(
            tr("mmcv's OneCycle policy takes its rates from the config, not from the checkpoint."), code
        )

    def check_momentum(self, group: dict[Any, Any]) -> None:
        if "initial_momentum" in group:
            raise WouldNotHold(tr("mmcv's momentum hook overwrites the momentum."), "momentum_config = None")

    def rate_verdict(self) -> Verdict | None:
        if not self.keeps_settings:
            return None
        schedule = self._assigned_to("lr_config")
        if not schedule:
            return Verdict(
                "depends",
                tr(
                    "mmcv computes each rate from initial_lr, which was changed, unless the policy in your "
                    "lr_config is OneCycle."
                ),
            )
        if re.search(r"\bmin_lr=(?!0\.?0*\s*[,)]|None)", schedule):
            return Verdict(
                "approximately",
                tr(
                    "mmcv computes each rate from initial_lr, which was changed, but the config's min_lr "
                    "stays."
                ),
            )
        return Verdict("yes", tr("mmcv computes each rate from initial_lr, which was changed."))
