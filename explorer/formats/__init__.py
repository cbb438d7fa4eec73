"""Bytes to tree and back. `registry` lists the formats, and `opening` opens a file or a folder."""
