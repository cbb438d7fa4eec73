"""What can be learned from checkpoints without changing them: summaries, diffs, health and histories."""
