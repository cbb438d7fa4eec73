"""Fit to another model: the two models side by side, and the answers that make one load into the other."""
