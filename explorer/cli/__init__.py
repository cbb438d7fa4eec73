"""The `ckpt` command: a thin face over the API."""
