"""What the overview shows of a checkpoint or of a part of it. All but `figures` runs on a worker."""
