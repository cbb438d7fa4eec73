"""What editing and exporting share: their options for writing, and carrying out a plan."""

from collections.abc import Callable
from typing import Annotated

from explorer.core.messages import tr
from explorer.core.options import Flag
from explorer.core.progress import Progress
from explorer.output.planning.plan import Plan
from explorer.output.write import destination, engine

# True, or the only files that may be replaced.
Force = Annotated[
    destination.Force, Flag(tr("Replace"), tr("Replace OUT, and old files that would be loaded with it."))
]
DryRun = Annotated[bool, Flag(tr("Plan"), tr("Print the plan and write nothing."))]
# Called before anything is written.
OnPlan = Callable[[Plan], None] | None


def carry_out(
    plan: Plan,
    force: Force,
    dry_run: bool,
    on_plan: OnPlan,
    progress: Progress | None,
    verify: bool = False,
    python: str | None = None,
) -> engine.Report:
    if not dry_run and plan.files:
        plan.require_answers()
        engine.check_destination(plan, force)
    foreseen = engine.foreseen(plan)
    if on_plan:
        on_plan(foreseen)
    if dry_run:
        return engine.Report(foreseen)
    return engine.execute(plan, progress or Progress(), force, verify, python)
