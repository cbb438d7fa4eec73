"""What a tree means to training: weights, optimizers, schedulers, parameter names and edits."""
