"""Is this checkpoint sound? Each check is a function that yields findings."""
