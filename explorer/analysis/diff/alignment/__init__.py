"""Lines two checkpoints up from their indexes alone. No weight is read."""
