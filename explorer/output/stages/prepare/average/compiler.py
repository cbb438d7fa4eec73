"""Whether an average's sums are compiled. That costs 0.05 s and 60 MiB, and changes no value."""

from collections.abc import Sequence

from explorer.core import ahead
from explorer.core.tensor import BLOCK, Tensor

# For fewer values than this, loading the compiler takes longer than it saves.
_LEAST_VALUES = 1 << 26
# More threads that transpose or merge leave no room for it within 256 MiB.
_MOST_LADEN_THREADS = 2


def is_worth_compiling(inputs: Sequence[Tensor], is_reworked: bool) -> bool:
    """`inputs` are of all sources. `is_reworked` if later stages convert, fit or merge the means."""
    if sum(tensor.numel for tensor in inputs) < _LEAST_VALUES:
        return False
    is_laden = is_reworked or any(tensor.numel > BLOCK and tensor.reads_across_rows for tensor in inputs)
    return not is_laden or ahead.thread_count() <= _MOST_LADEN_THREADS
