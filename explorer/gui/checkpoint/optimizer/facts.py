"""The line that says what schedules an optimizer, how far it has come, and how many parameters have names."""

from explorer.analysis.summary import state_facts
from explorer.core.checkpoint import Checkpoint
from explorer.core.messages import joined, tr
from explorer.core.progress import Progress
from explorer.training.naming.names import namings
from explorer.training.naming.results import Naming
from explorer.training.optimizers.base import Optimizer
from explorer.training.schedulers.discovery import driving

# By the path of each parameter's state.
StepCounts = dict[str | None, int]


def read_step_counts(optimizer: Optimizer, progress: Progress) -> StepCounts:
    """Each is a read of the file, so this runs on a worker."""
    counts = {}
    for slot in optimizer.slots:
        progress.check()
        if (step := slot.step) is not None:
            counts[slot.path] = step
    return counts


def optimizer_facts(checkpoint: Checkpoint, optimizer: Optimizer, step_counts: StepCounts) -> str:
    stateless = sum(not slot.state for slot in optimizer.slots)
    facts = [
        *(scheduler.title for scheduler in driving(checkpoint, optimizer)),
        *state_facts(step_counts.values(), stateless, len(optimizer.slots)),
        _how_many_are_named(namings(checkpoint)[optimizer]),
    ]
    return joined(" · ", facts)


def _how_many_are_named(naming: Naming) -> str:
    total, evidence = len(naming.names), naming.evidence
    named = total - naming.names.count(None)
    if naming.is_inferred:
        return tr(
            "{named:,} of {total:,} named (inferred from {evidence})",
            named=named,
            total=total,
            evidence=evidence,
        )
    return tr("{named:,} of {total:,} named ({evidence})", named=named, total=total, evidence=evidence)
