"""Saving edits: the same checkpoint in the same format, with only the edits changed."""
