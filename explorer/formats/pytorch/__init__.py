"""PyTorch files: the zip and legacy containers, and how tensors are pickled in them."""
