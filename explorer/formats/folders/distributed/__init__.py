"""What torch's ranks save: torch.distributed.checkpoint, and FSDP."""
