"""Builds the installers into dist/, and tries them. `python -m installers --help` lists the jobs."""
