"""The models in a checkpoint, and the names of their weights."""
