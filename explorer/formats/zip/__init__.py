"""The zip container, which torch and .npz files use."""
