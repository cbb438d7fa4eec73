"""Says what has become of the source's optimizer state, where the output does not hold it as it was."""

from explorer.core.messages import tr
from explorer.core.tensor import Tensor
from explorer.output.stages.state import ExportState
from explorer.training.optimizers.base import Optimizer

_REASON = tr("its weight has no place in the template, or it is kept in another form")


def with_state_explained(export: ExportState, optimizer: Optimizer) -> ExportState:
    values = (value for slot in optimizer.slots for value in slot.state.values())
    return export.with_omissions({value: _REASON for value in values if isinstance(value, Tensor)})
