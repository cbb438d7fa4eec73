"""What a scan can compute of tensors: statistics, counts, hashes and pictures."""
