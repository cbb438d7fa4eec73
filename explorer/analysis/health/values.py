"""Checks that read every value: NaN, Inf and negative variances. Their statistics serve `magnitudes` too."""

import math
import re
from collections.abc import Callable, Hashable, Iterator
from typing import NamedTuple

from explorer.analysis.health.findings import (
    GO_BACK,
    Finding,
    FindingLevel,
    Fix,
    buffer_title,
    fix_for_moment,
)
from explorer.analysis.health.magnitudes import exploded_weights, flushed_moments
from explorer.analysis.measures.statistics import Statistics, statistics_of_all
from explorer.analysis.scan.scratch import TASK_ELEMENTS
from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.messages import sentences, tr, tr_count
from explorer.core.progress import Progress
from explorer.core.shapes import Array
from explorer.core.tensor import Tensor
from explorer.core.tree import attribute_tensors
from explorer.formats.pickles.arrays import unlisted_arrays
from explorer.formats.quantized import dequantized, quantized
from explorer.training.naming.relations import Relation, relations
from explorer.training.optimizers.discovery import optimizers
from explorer.training.weights.discovery import state_dicts
from explorer.training.weights.state_dict import BUFFER_NAMES

# Hears a tensor's path, the tensor, and its statistics.
OnStatistics = Callable[[str, Tensor, Statistics], None]

# The buffers of models and optimizers that hold means or sums of squares.
_NEVER_NEGATIVE = {
    "running_var",
    "_variance",
    "exp_avg_sq",
    "max_exp_avg_sq",
    "square_avg",
    "acc_delta",
    "sum",
    "variance",
    "row_var",
    "col_var",
    "exp_avg_sq_row",
    "exp_avg_sq_col",
    "state2",
    "moment2",
    "moment2_max",
    "mean_square",
    "_avg_squared_grad",
    "_avg_squared_update",
}
_TRAINED = re.compile(r"^weight|^bias_[ih]h|proj_(weight|bias)$|_token$|embed|^gamma|^beta|scale$")
_MAY_BE_INFINITE = re.compile(r"mask|alibi|bound|limit|thresh|best|(?<![a-z])a?(min|max|low|high|upper|inf)")


class _Suspect(NamedTuple):
    """A tensor that holds a NaN, an Inf or a negative variance, and what is known of its job."""

    tensor: Tensor
    statistics: Statistics
    path: str
    # Its key in a model, or its name in an optimizer's state. Empty if it is in neither.
    key: str
    # Set for a parameter that an optimizer trains, and for that parameter's state.
    relation: Relation | None
    is_state: bool
    # Whether training or inference depends on it.
    is_vital: bool
    fix: Fix

    @property
    def title(self) -> str:
        if self.is_state and self.relation:
            return buffer_title(self.key, self.relation.name)
        return self.key or self.path or tr("The tensor")


def bad_values(
    checkpoint: Checkpoint, skipped: set[str], progress: Progress, on_statistics: OnStatistics | None
) -> Iterator[Finding]:
    """`skipped` holds the paths of tensors that cannot be read."""
    weights, state = _weight_places(checkpoint), _state_places(checkpoint)
    distinct = _distinct_floats(checkpoint, skipped)
    results = statistics_of_all([tensor for _, tensor in distinct.values()], progress)
    statistics: dict[Hashable, Statistics] = {}
    findings: dict[Hashable, Finding] = {}
    for (identity, (path, tensor)), found in zip(distinct.items(), results, strict=True):
        assert found is not None
        statistics[identity] = found
        if on_statistics:
            on_statistics(path, tensor, found)
        path, key = state.get(identity) or weights.get(identity) or (path, "")
        is_state = identity in state
        is_negative = found.min < 0 and _is_variance(key, is_state)
        if not (found.nan or found.inf or is_negative):
            continue
        # Without a model or an optimizer, the arrays are all that there is.
        is_vital = bool(key) or (not weights and not state and tensor.numel > 1)
        relation = relations(checkpoint).get(identity)
        fix = fix_for_moment(checkpoint, relation) if is_state and relation else GO_BACK
        suspect = _Suspect(tensor, found, path, key, relation, is_state, is_vital, fix)
        if level := _level_of_non_finite(suspect, progress):
            findings[identity] = _non_finite(suspect, level if is_vital else "warning", progress)
        elif is_negative:
            findings[identity] = _negative_variance(suspect, progress)
    yield from _traced_to_scales(checkpoint, findings)
    yield from _undecodable(checkpoint)
    yield from exploded_weights(checkpoint, statistics)
    yield from flushed_moments(checkpoint, statistics, progress)


def _traced_to_scales(checkpoint: Checkpoint, findings: dict[Hashable, Finding]) -> Iterator[Finding]:
    """A bad scale and the values that it spoils are one finding."""
    causes = {
        tensor.identity: bad
        for tensor in dequantized(checkpoint).values()
        if tensor.identity in findings
        and (bad := [one.identity for one in tensor.scales if one.identity in findings])
    }
    explained = {scale for scales in causes.values() for scale in scales}
    for identity, finding in findings.items():
        if identity in causes:
            cause = tr("It comes from the scales in {path}.", path=findings[causes[identity][0]].path)
            yield finding._replace(message=sentences(finding.message, cause))
        elif identity not in explained:
            yield finding


def _undecodable(checkpoint: Checkpoint) -> Iterator[Finding]:
    if not quantized(checkpoint):
        return
    from explorer.formats.quantized.trees import misfits

    for path, reason in misfits(checkpoint):
        problem = tr("{path} is quantized, but cannot be decoded.", path=path)
        yield Finding("error", path, sentences(problem, reason), GO_BACK)


def _weight_places(checkpoint: Checkpoint) -> dict[Hashable, tuple[str, str]]:
    """The first path and key of each weight, by its identity."""
    return {
        tensor.identity: (model.path_of(key), key)
        for model in reversed(state_dicts(checkpoint))
        for key, tensor in reversed(model.tensors.items())
    }


def _state_places(checkpoint: Checkpoint) -> dict[Hashable, tuple[str, str]]:
    """The path and name of each optimizer buffer, by its identity."""
    return {
        value.identity: (slot.buffer_path(name), str(name))
        for optimizer in optimizers(checkpoint)
        for slot in optimizer.slots
        for name, value in slot.state.items()
        if isinstance(value, Tensor)
    }


def _distinct_floats(checkpoint: Checkpoint, skipped: set[str]) -> dict[Hashable, tuple[str, Tensor]]:
    """With the tensors that the index does not list: attributes of others, and NumPy arrays in a pickle."""
    tensors = [*checkpoint.tensors, *attribute_tensors(checkpoint.tensors).items()]
    if any(name.startswith("numpy.") for name in checkpoint.names):
        tensors += unlisted_arrays(checkpoint.root)
    distinct: dict[Hashable, tuple[str, Tensor]] = {}
    for path, tensor in tensors:
        if tensor.dtype.trainable and path not in skipped:
            distinct.setdefault(tensor.identity, (path, tensor))
    return distinct


def _is_variance(key: str, is_state: bool) -> bool:
    leaf = key.rpartition(".")[2]
    return leaf in _NEVER_NEGATIVE and (is_state or leaf in BUFFER_NAMES)


def _level_of_non_finite(suspect: _Suspect, progress: Progress) -> FindingLevel | None:
    """Masks and bounds hold infinities on purpose. Where the name does not tell, the values are weighed."""
    tensor, found = suspect.tensor, suspect.statistics
    if found.nan or (found.inf and suspect.relation and suspect.key):
        return "error"
    # A lone infinity outside the model is a score that nothing has beaten yet.
    if not found.inf or not (suspect.is_vital or tensor.numel > 1):
        return None
    leaf = re.split(r"[./]", suspect.key or suspect.path)[-1].lower()
    if _TRAINED.search(leaf) or leaf in BUFFER_NAMES or (leaf == "bias" and len(tensor.shape) == 1):
        return "error"
    if _MAY_BE_INFINITE.search(leaf):
        return None
    varied = found.min < found.max
    # A mask holds -inf, and one other value.
    if _first_index(tensor, lambda values: values == math.inf, progress) is None:
        return "warning" if varied else None
    return "error" if varied or tensor.numel > 1 else "warning"


def _non_finite(suspect: _Suspect, level: FindingLevel, progress: Progress) -> Finding:
    found = suspect.statistics
    if found.nan and found.inf:
        held = tr("{nan:,} NaN and {inf:,} Inf", nan=found.nan, inf=found.inf)
    elif found.nan:
        held = tr("{nan:,} NaN", nan=found.nan)
    else:
        held = tr("{inf:,} Inf", inf=found.inf)
    message = tr_count(
        "{tensor} holds {held} in {count:,} element; the first is at {index}.",
        "{tensor} holds {held} in {count:,} elements; the first is at {index}.",
        suspect.tensor.numel,
        tensor=suspect.title,
        held=held,
        index=_first_index(suspect.tensor, lambda values: ~(abs(values) < math.inf), progress),
    )
    return Finding(level, suspect.path, message, suspect.fix)


def _negative_variance(suspect: _Suspect, progress: Progress) -> Finding:
    message = tr(
        "{tensor} is a variance, but is negative at {index}: as low as {lowest}.",
        tensor=suspect.title,
        index=_first_index(suspect.tensor, lambda values: values < 0, progress),
        lowest=text.number(suspect.statistics.min, 3),
    )
    return Finding("error", suspect.path, message, suspect.fix)


def _first_index(tensor: Tensor, is_bad: Callable[[Array], Array], progress: Progress) -> list[int] | None:
    # Imported here, so that checking a sound float32 file does not wait for numpy.
    import numpy as np

    from explorer.analysis.scan.blocks import real

    passed = 0
    for block in tensor.blocks(TASK_ELEMENTS):
        progress.check()
        with np.errstate(all="ignore"):
            bad = is_bad(real(block))
        if bad.any():
            return [int(at) for at in np.unravel_index(passed + int(bad.argmax()), tensor.shape)]
        passed += block.size
    return None
