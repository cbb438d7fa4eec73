"""The window: a thin face over the same core as the command line."""
