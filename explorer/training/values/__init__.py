"""Hyperparameters and other plain values: how they are read, checked, parsed and stored."""
