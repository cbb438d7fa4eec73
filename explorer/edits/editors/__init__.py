"""What each edit of an optimizer comes to, for torch's kind and for Paddle's."""

from typing import Any

from explorer.edits.draft import Draft
from explorer.edits.editors.base import OptimizerEditor
from explorer.edits.editors.paddle import PaddleEditor
from explorer.edits.editors.pytorch import TorchEditor
from explorer.training.optimizers.base import Optimizer
from explorer.training.optimizers.paddle import PaddleOptimizer
from explorer.training.optimizers.pytorch import TorchOptimizer

_EDITORS: dict[type[Optimizer], type[OptimizerEditor[Any]]] = {
    TorchOptimizer: TorchEditor,
    PaddleOptimizer: PaddleEditor,
}


def editor_of(draft: Draft, optimizer: Optimizer) -> OptimizerEditor[Any]:
    return _EDITORS[type(optimizer)](draft, optimizer)


def editor_at(draft: Draft, path: str | None) -> OptimizerEditor[Any]:
    """For the optimizer that the user named, or else the only one."""
    return editor_of(draft, draft.optimizer(path))
