"""Figures computed from a checkpoint: its summary, and scans of its tensors."""
