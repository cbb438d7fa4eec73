"""What the window's tabs hold: open checkpoints with their edits, comparisons and runs. It uses no Qt."""
