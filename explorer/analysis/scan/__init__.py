"""Reading every element of many tensors, in bounded memory, on threads or a cluster."""
