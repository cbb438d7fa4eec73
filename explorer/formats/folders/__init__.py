"""Checkpoints that are made of several files."""
