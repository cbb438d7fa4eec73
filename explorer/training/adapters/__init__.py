"""What an adapter is: its layers, their scales, and what keeps it from being merged."""
