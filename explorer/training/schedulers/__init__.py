"""The learning-rate schedulers in a checkpoint, and the rates that they give."""
