"""Measuring distances. Every element is read; nothing is sampled."""
