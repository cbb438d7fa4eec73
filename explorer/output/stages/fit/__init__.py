"""Fits the selected weights to the template's model."""
