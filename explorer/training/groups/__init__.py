"""Param groups as people think of them: multiples of a base, with equal groups together."""
