from explorer.convert.optimizers.converted import ConvertedOptimizer as Converted  # MOVED
from explorer.convert.optimizers.refusals import no_equivalent  # MOVED
from explorer.convert.optimizers.rules import OPTIMIZER_RULES as PAIRS  # MOVED
from explorer.convert.optimizers.scaling import (
    at_paddle_scale,  # MOVED
    paddle_rate,  # MOVED
)

__all__ = ["PAIRS", "Converted", "at_paddle_scale", "no_equivalent", "paddle_rate"]  # MOVED
