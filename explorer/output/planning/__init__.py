"""The plan that an export or a save arrives at, and that the engine carries out."""
