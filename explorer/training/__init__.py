"""What a tree means to training: its weights, optimizers, schedulers, parameter names and trainer."""
