"""What differs between two checkpoints: `align` pairs their tensors, and `measure` reads the pairs."""
