"""The tab of a training run."""
