"""The optimizers in a checkpoint, and what their settings and buffers mean."""
