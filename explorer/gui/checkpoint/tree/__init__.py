"""The Tensors page: the tree of keys, its columns and its context menu."""
