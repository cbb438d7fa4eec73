"""Checks that read the tensors: NaN and Inf, negative variances, and checksums."""

import math
import re
from collections.abc import Callable, Hashable, Iterator
from functools import partial

from explorer.analysis.health.findings import GO_BACK, Finding, FindingLevel, fix_for_state
from explorer.analysis.health.magnitudes import exploded, flushed_moments
from explorer.analysis.measures.statistics import Statistics, statistics_of_all
from explorer.analysis.scan import executor
from explorer.analysis.scan.tasks import TASK_ELEMENTS
from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import SourceChanged, Unreadable
from explorer.core.progress import Progress
from explorer.core.shapes import Array
from explorer.core.tensor import StoredTensor, Tensor
from explorer.core.tree import attached
from explorer.formats.pickles.arrays import unlisted_arrays
from explorer.training.naming.relations import relations
from explorer.training.optimizers.finding import optimizers
from explorer.training.weights.finding import state_dicts
from explorer.training.weights.state_dict import BUFFER_NAMES

_SQUARES = {
    *(
        "running_var",
        "_variance",
        "exp_avg_sq",
        "max_exp_avg_sq",
        "square_avg",
        "acc_delta",
        "sum",
        "variance",
    ),
    *(
        "row_var",
        "col_var",
        "moment2",
        "moment2_max",
        "mean_square",
        "_avg_squared_grad",
        "_avg_squared_update",
    ),
}
_TRAINED = re.compile(r"^weight|^bias_[ih]h|proj_(weight|bias)$|_token$|embed|^gamma|^beta|scale$")
_MAY_BE_INFINITE = re.compile(r"mask|alibi|bound|limit|thresh|best|(?<![a-z])a?(min|max|low|high|upper|inf)")


def _fault(verify: Callable[[], None]) -> str | None:
    try:
        verify()
    except SourceChanged:
        raise
    except Unreadable as error:
        return str(error)
    return None


def damaged_records(checkpoint: Checkpoint, progress: Progress) -> Iterator[Finding]:
    stored = [
        (path, tensor.storage) for path, tensor in checkpoint.tensors if isinstance(tensor, StoredTensor)
    ]
    paths = {storage: path for path, storage in reversed(stored + checkpoint.index.storages)}
    records = [(path, storage.nbytes, storage.source.verify) for storage, path in paths.items()]
    records += [
        (path, tensor.nbytes, tensor.verify)
        for path, tensor in checkpoint.tensors
        if not isinstance(tensor, StoredTensor)
    ]
    faults = executor.run(
        (executor.Task(nbytes, partial(_fault, verify)) for _, nbytes, verify in records), progress
    )
    return (
        Finding("error", path, cause, GO_BACK)
        for (path, *_), cause in zip(records, faults, strict=True)
        if cause
    )


def bad_values(
    checkpoint: Checkpoint,
    skipped: set[str],
    progress: Progress,
    measured: Callable[[str, Tensor, Statistics], None],
) -> Iterator[Finding]:
    models, related = state_dicts(checkpoint), relations(checkpoint)
    weights = {
        tensor.identity: (model.path_of(key), key)
        for model in reversed(models)
        for key, tensor in reversed(model.tensors.items())
    }
    buffers = {
        value.identity: (slot.buffer_path(name), str(name))
        for optimizer in optimizers(checkpoint)
        for slot in optimizer.slots
        for name, value in slot.state.items()
        if isinstance(value, Tensor)
    }
    distinct: dict[Hashable, tuple[str, Tensor]] = {}
    has_arrays = any(name.startswith("numpy.") for name in checkpoint.names)
    for path, tensor in [
        *checkpoint.tensors,
        *attached(checkpoint.tensors).items(),
        *(unlisted_arrays(checkpoint.root) if has_arrays else ()),
    ]:
        if tensor.dtype.trainable and path not in skipped:
            distinct.setdefault(tensor.identity, (path, tensor))
    results = statistics_of_all([tensor for _, tensor in distinct.values()], progress)
    figures: dict[Hashable, Statistics] = {}
    for (identity, (path, tensor)), found in zip(distinct.items(), results, strict=True):
        assert found is not None
        measured(path, tensor, found)
        figures[identity] = found
        path, key = buffers.get(identity) or weights.get(identity) or (path, "")
        relation, leaf = related.get(identity), key.rpartition(".")[2]
        what, fix = key or path or "The tensor", GO_BACK
        if identity in buffers and relation:
            what, fix = (
                f"{key} of {relation.name.text if relation.name else 'an unnamed parameter'}",
                fix_for_state(relation),
            )
        # Without a model or an optimizer, the arrays are all that there is.
        vital = bool(key) or (not weights and not buffers and tensor.numel > 1)
        level: FindingLevel | None = None
        if found.nan or (found.inf and relation and key):
            level = "error"
        elif found.inf and (vital or tensor.numel > 1):
            level = _level_of_infinities(key or path, tensor, found, progress)
        if level:
            counts = " and ".join(
                f"{count:,} {name}" for count, name in ((found.nan, "NaN"), (found.inf, "Inf")) if count
            )
            first = _first_index(tensor, lambda values: ~(abs(values) < math.inf), progress)
            message = (
                f"{what} holds {counts} in {text.counted(tensor.numel, 'element')}; the first is at {first}."
            )
            yield Finding(level if vital else "warning", path, message, fix)
        elif leaf in _SQUARES and found.min < 0 and (identity in buffers or leaf in BUFFER_NAMES):
            first = _first_index(tensor, lambda values: values < 0, progress)
            yield Finding(
                "error",
                path,
                f"{what} is a variance, but is negative at {first}: as low as {text.number(found.min, 3)}.",
                fix,
            )
    yield from exploded(checkpoint, figures)
    yield from flushed_moments(checkpoint, figures, progress)


def _level_of_infinities(
    key: str, tensor: Tensor, found: Statistics, progress: Progress
) -> FindingLevel | None:
    """Masks and bounds hold them on purpose. Where the name does not tell, the values are weighed."""
    leaf = re.split(r"[./]", key)[-1].lower()
    if _TRAINED.search(leaf) or leaf in BUFFER_NAMES or (leaf == "bias" and len(tensor.shape) == 1):
        return "error"
    if _MAY_BE_INFINITE.search(leaf):
        return None
    varied = found.min < found.max
    if _first_index(tensor, lambda values: values == math.inf, progress) is None:
        return "warning" if varied else None
    return "error" if varied or tensor.numel > 1 else "warning"


def _first_index(tensor: Tensor, is_bad: Callable[[Array], Array], progress: Progress) -> list[int] | None:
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
