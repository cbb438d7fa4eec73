"""What the names of weights show of a model: its layers, their order, and its repeated blocks."""
