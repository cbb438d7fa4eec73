from explorer.convert.optimizers.matching import OptimizerMatch as Training  # MOVED
from explorer.convert.optimizers.matching import match_optimizer as training_of  # MOVED

__all__ = ["Training", "training_of"]  # MOVED
