"""Edits are values. Applying a list of them to a checkpoint gives a new one that shares its tensors."""
