"""Stages that merge adapters into the source."""
