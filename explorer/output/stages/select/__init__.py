"""Stages that take from a checkpoint what the output is to hold, under the names that it is to have."""
