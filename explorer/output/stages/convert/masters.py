"""Finds the float32 copies that a Paddle optimizer keeps of half-precision weights."""

from explorer.convert.optimizers.matching import OptimizerMatch
from explorer.core.derived import Computed
from explorer.core.shapes import boxes
from explorer.core.tensor import Tensor
from explorer.core.tree import join
from explorer.formats.metadata_keys import COPIED_MASTERS
from explorer.formats.paddle.specs import MASTER_WEIGHTS
from explorer.output.stages.convert.job import ConversionJob
from explorer.training.files.companions import companions
from explorer.training.optimizers.discovery import optimizers
from explorer.training.weights.state_keys import state_keys

_ELEMENTS_COMPARED = 1024
# The most that rounding changes a value by: relatively in bfloat16, and absolutely near 0 in float16.
_HALF_PRECISION = 2.0**-7, 2.0**-24


def master_weights(job: ConversionJob, match: OptimizerMatch | None) -> dict[str, Tensor]:
    """By the source's key of the weight that each stands for.

    The optimizer that is converted would go on from its masters, whatever the weights are. Those of any other
    count only if the weights are what they round to: an average's are not, nor are weights changed since.
    """
    model = job.model
    if job.to_paddle or (match and match.trains_instead is not None):
        return {}
    saved = _saved_masters(job, match)
    masters = {
        key: master
        for key, name in state_keys(model, saved).items()
        if isinstance(master := saved.get(name), Tensor)
        and master.shape == model.tensors[key].shape
        # An average or a merged weight may be close to the master, and is not it.
        and not isinstance(model.tensors[key], Computed)
    }
    if match or all(_rounds_to(master, model.tensors[key]) for key, master in masters.items()):
        return masters
    return {}


def _saved_masters(job: ConversionJob, match: OptimizerMatch | None) -> dict[object, object]:
    whole = job.checkpoint
    if match:
        found = [("", whole, match.optimizer)]
    else:
        sources = [("", whole)]
        if any(tensor.dtype.trainable and tensor.dtype.size < 4 for tensor in job.model.tensors.values()):
            sources += [(other.name, other) for other in companions(whole).opened]
        found = [(name, source, one) for name, source in sources for one in optimizers(source)]
    return {
        key: master
        for name, source, optimizer in found
        if not job.dropped.covers(join(join(name, optimizer.path).rstrip("/"), MASTER_WEIGHTS))
        and COPIED_MASTERS not in source.metadata_at(optimizer.path)
        for key, master in optimizer.master_weights.items()
    }


def _rounds_to(master: Tensor, weight: Tensor) -> bool:
    """Judged by their first values. Paddle rounds to the nearest on a GPU, and towards 0 on a CPU."""
    import numpy as np

    box = next(boxes(weight.shape, _ELEMENTS_COMPARED), None)
    if box is None or not weight.dtype.trainable:
        return box is None
    exact, rounded = (one.read(box).astype(np.float64) for one in (master, weight))
    return bool(np.isclose(rounded, exact, *_HALF_PRECISION, equal_nan=True).all())
