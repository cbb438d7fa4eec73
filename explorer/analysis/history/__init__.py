"""The checkpoints of one training run, in order."""
