"""Tensors, trees, byte sources, progress and errors: what every other layer shares."""
