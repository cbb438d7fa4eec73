"""Files that hold whole checkpoints: archives, compressed streams, and saves in a row."""
