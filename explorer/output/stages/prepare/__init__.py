"""Stages that settle what is read, what is written, and whose layout each has."""
