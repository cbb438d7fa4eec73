"""What a script saved about its run: how far it had come, and its config."""
