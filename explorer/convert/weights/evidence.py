from explorer.convert.weights.decision import Decision  # MOVED

__all__ = ["Decision"]  # MOVED
