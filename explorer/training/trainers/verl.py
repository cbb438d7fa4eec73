"""verl, which saves global_step_N, with a folder in it for each model that it trains."""

from pathlib import Path

from explorer.core.messages import tr
from explorer.training.auto_resume import TRACKER, AutoResume, named_in, numbered_folders, step_in
from explorer.training.trainers.base import Trainer


class Verl(Trainer):
    name = "verl"

    run_subfolders = ("global_step_*",)
    needed_files = r"^data\.pt$"

    @staticmethod
    def auto_resume(run: Path) -> AutoResume | None:
        if not numbered_folders(run, r"global_step_(\d+)"):
            return None
        rule = tr("verl takes the step that {file} names.", file=TRACKER)
        found = named_in(run / TRACKER, rule, lambda text: step_in("global_step_{}", text))
        if found or not any(run.glob("global_step_*/actor")):
            return found
        return AutoResume(rule, None, tr("There is no {file}, so training would start afresh.", file=TRACKER))
