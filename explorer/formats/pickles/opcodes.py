"""Patterns over a pickle's instructions."""

import re

# Protocols 0 and 1 have no header: they start with a container or a class, which is memoized or called.
_START = re.compile(rb"\x80[\x02-\x05]|\(*(?:[dl]p\d+\n|[}\]]q[\0\1]|c[\w.]+\n[\w.]+\n(?:p\d+\n|q[\0\1]|\())")


def starts_pickle(head: bytes) -> bool:
    return _START.match(head) is not None
