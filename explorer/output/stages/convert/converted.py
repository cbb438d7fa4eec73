"""One model in the other framework's form."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from explorer.convert.fitting.fitted import FittedWeights
from explorer.convert.optimizers.converted import ConvertedOptimizer
from explorer.convert.optimizers.matching import OptimizerMatch
from explorer.convert.weights.conversion import ConvertedWeights
from explorer.core.tensor import Tensor
from explorer.training.weights.state_dict import StateDict


@dataclass(frozen=True)
class ConvertedModel:
    # The source's weights after drops and renames.
    selected: StateDict
    weights: ConvertedWeights
    # The converted weights after any cast.
    tensors: dict[str, Tensor]
    # The source's optimizer, with the weight that each state belongs to.
    match: OptimizerMatch | None
    # Paddle's float32 copies, by the key of the weight in whose place each is written.
    masters: Mapping[str, Tensor]
    fitted: FittedWeights | None = None
    optimizer: ConvertedOptimizer | None = None
    paddle_names: dict[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
