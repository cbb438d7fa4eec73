"""What an average is made of: its sources, and the weight of each."""
