"""Fits a model's weights to another model: fused, split, transposed and filled in as that needs."""
