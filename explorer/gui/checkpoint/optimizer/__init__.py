"""The optimizer page: groups, their parameters, the coming schedule and the pending changes."""
