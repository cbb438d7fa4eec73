"""The dialog that averages checkpoints."""
