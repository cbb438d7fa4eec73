"""What the Optimizer page shows beside its numbers. All of it is worked out on a worker."""
