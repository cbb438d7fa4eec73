"""Open checkpoints with their edits, as the window holds them. Nothing here uses Qt."""
