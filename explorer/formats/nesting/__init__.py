"""What every reader of a file inside a file shares: the limits, and the account of what was read."""
