"""NumPy's .npy and .npz files, and CSV."""
