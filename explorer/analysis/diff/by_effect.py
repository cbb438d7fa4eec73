"""Lines two checkpoints up as `align` does, but takes an adapter for what it does to a model."""

from explorer.analysis.diff.alignment.checkpoints import align
from explorer.analysis.diff.comparison import Comparison
from explorer.core.checkpoint import Checkpoint
from explorer.training.weights.discovery import may_hold_adapter


def align_by_effect(
    a: Checkpoint, b: Checkpoint, pick_a: str | None = None, pick_b: str | None = None
) -> Comparison:
    """A part that is picked from an adapter is compared as it is stored."""
    if not may_hold_adapter(a) and not may_hold_adapter(b):
        return align(a, b, pick_a, pick_b)
    from explorer.analysis.diff.adapters import align_adapters, align_with_base, may_be_base
    from explorer.training.adapters.discovery import adapter_in

    of_a, of_b = adapter_in(a), adapter_in(b)
    if of_a and of_b:
        return align(a, b, pick_a, pick_b) if pick_a or pick_b else align_adapters(a, b, of_a, of_b)
    if of_b and not pick_b and may_be_base(a):
        return align_with_base(a, pick_a, b, of_b, base_first=True)
    if of_a and not pick_a and may_be_base(b):
        return align_with_base(b, pick_b, a, of_a, base_first=False)
    return align(a, b, pick_a, pick_b)
