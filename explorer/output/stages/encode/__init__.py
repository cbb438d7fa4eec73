"""Stages that give the selected tensors the form that the output's format needs."""
