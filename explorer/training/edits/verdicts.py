"""Whether changed learning rates will hold, and why."""

import math

from explorer.core import text
from explorer.formats.values import number
from explorer.training.edits.draft import Draft
from explorer.training.edits.rates import goes_by_lr_scale, rate_stages, shared_cells
from explorer.training.frameworks import layout
from explorer.training.optimizers import Optimizer


def judge_rates(draft: Draft, optimizer: Optimizer) -> None:
    tuning = draft.tuning(optimizer)
    factors = {group.number: tuning.factors.get(id(group.fields), 1.0) for group in optimizer.groups}
    moved = [optimizer.groups[n] for n, factor in factors.items() if not math.isclose(factor, 1)]
    if not moved:
        return
    stages, before = rate_stages(draft, optimizer), len(draft.verdicts)
    apart = not all(math.isclose(factor, tuning.shared_factor) for factor in factors.values())
    for fields, key in shared_cells(stages) if apart else ():
        floor = number(fields[key]) or 0
        if key == "eta_min" or (key == "eps" and any(0 < (group.lr or 0) < 1000 * floor for group in moved)):
            draft.judge(
                "approximately",
                f"All groups share the scheduler's {key} of {text.number(floor)}, so the multiplier drifts "
                "as the rate nears it.",
            )
    if optimizer.kind == "ASGD" and optimizer.state:
        draft.judge("approximately", "ASGD takes one more step at its saved eta before it uses the new rate.")
    step = max((slot.step or 0 for slot in optimizer.slots[:1]), default=0) + 1
    if optimizer.kind == "Adafactor" and any((group.lr or 0) > step**-0.5 for group in moved):
        draft.judge("approximately", f"Adafactor caps its rate at 1/√step, now {text.number(step**-0.5, 3)}.")
    if len(draft.verdicts) > before:
        return
    if (
        stages
        and stages[0].kind == "custom scheduler"
        and layout(draft.checkpoint) not in ("detectron2", "BasicSR")
    ):
        draft.judge(
            "depends",
            "The scheduler is not one of torch's own. The edit holds if it works from base_lrs or the "
            "groups' rates, as nearly all do.",
        )
    elif stages:
        draft.judge(
            "yes",
            f"The groups and their scheduler ({stages[0].kind}) were changed together. Load both when you "
            "resume.",
        )
    elif goes_by_lr_scale(draft, optimizer):
        draft.judge("yes", "The script multiplies its schedule by each group's lr_scale, which was changed.")
    elif layout(draft.checkpoint) == "mmcv":
        draft.judge(
            "yes", "mmcv computes each rate from initial_lr, which was changed. A min_lr in the config stays."
        )
    elif any("initial_lr" in group.fields for group in moved):
        draft.judge(
            "depends",
            "The run had a scheduler, but its state is not in the file. Build it after loading the "
            "optimizer, so that it starts from the new initial_lr.",
        )
    else:
        draft.judge(
            "yes", "The file has no scheduler, so the saved rates are used unless the script sets its own."
        )
