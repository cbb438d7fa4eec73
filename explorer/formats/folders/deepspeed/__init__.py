"""The folders of DeepSpeed."""
