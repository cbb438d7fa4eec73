"""The files that a resume reads: which belong together, and which are partial, missing or unread."""
