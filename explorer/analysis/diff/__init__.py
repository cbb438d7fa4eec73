"""What differs between two checkpoints: lining them up, measuring, and saying it in words."""
