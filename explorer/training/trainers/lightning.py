"""PyTorch Lightning."""

from pathlib import Path

from explorer.core.messages import tr
from explorer.core.objects import fields_of
from explorer.core.tree import locate
from explorer.training.auto_resume import AutoResume, entries_named, last_of
from explorer.training.trainers.base import Trainer
from explorer.training.verdict import Verdict

# It restores its progress from these, and only writes `epoch` and `global_step`.
_LOOP = "loops/fit_loop"
_TRACKERS = {
    "epoch": ("epoch_progress/total", "epoch_progress/current"),
    "global_step": (
        "epoch_loop.automatic_optimization.optim_progress/optimizer/step/total",
        "epoch_loop.manual_optimization.optim_step_progress/total",
    ),
}


class Lightning(Trainer):
    name = "Lightning"
    marks = frozenset({"pytorch-lightning_version"})

    @staticmethod
    def auto_resume(run: Path) -> AutoResume | None:
        lasts = [path for path in entries_named(run, r"last.*\.ckpt") if path.exists()]
        return last_of(
            sorted(lasts, key=lambda path: path.stat().st_mtime_ns),
            tr('With ckpt_path="last", Lightning takes the last*.ckpt that was modified last.'),
        )

    @property
    def keeps_settings(self) -> bool:
        return True

    @property
    def doubt(self) -> str | None:
        if any("StochasticWeightAveraging" in str(key) for key in self.section("callbacks")):
            return tr(
                "Once averaging has begun, the StochasticWeightAveraging callback takes the rates to its "
                "swa_lrs, whatever the file holds. Change swa_lrs in your script too."
            )
        return None

    def rate_verdict(self) -> Verdict | None:
        if self.top.get("lr_schedulers") == []:
            return Verdict(
                "yes", tr("Lightning restores the groups when you pass ckpt_path, and has no scheduler.")
            )
        return None

    def follow_counter(self, key: str, shift: float) -> bool:
        places = (locate(self.top, f"{_LOOP}/{path}") for path in _TRACKERS.get(key, ()))
        trackers = [tracker for place in places if place and (tracker := fields_of(place.value))]
        # Of automatic and manual optimization, only the one in use has counted anything.
        in_use = [tracker for tracker in trackers if any(tracker.values())]
        for tracker in in_use or trackers[:1]:
            tracker.update(
                {name: max(0, count + int(shift)) for name, count in tracker.items() if type(count) is int}
            )
        return bool(trackers)

    def averaged_and_raw(self) -> tuple[str, str] | None:
        return ("state_dict", "current_model_state") if "current_model_state" in self.top else None
