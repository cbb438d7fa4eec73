"""Where bytes come from: local files, and files behind URLs."""
