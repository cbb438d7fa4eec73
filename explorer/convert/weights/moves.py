from explorer.convert.weights.mappings import WeightMapping as Move  # MOVED

__all__ = ["Move"]  # MOVED
