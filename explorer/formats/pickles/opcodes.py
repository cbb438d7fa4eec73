"""Regular expressions over a pickle's instructions, with each opcode under its name in `pickle`."""

import pickle
import re
from functools import cache

_OPCODE_NAME = rb"<([A-Z][A-Z_0-9]+)>"


@cache
def compiled(spelled: bytes) -> re.Pattern[bytes]:
    """In `spelled`, <NAME> stands for the opcode `pickle.NAME`, and a dot for any byte."""
    pattern = re.sub(_OPCODE_NAME, lambda name: re.escape(getattr(pickle, name[1].decode())), spelled)
    return re.compile(pattern, re.DOTALL)


PROTOCOL_HEADER = rb"<PROTO>[\x02-\x05]"
# Protocols 0 and 1 have no header: they start with a container or a class, which is memoized or called.
_START = PROTOCOL_HEADER + (
    rb"|<MARK>*(?:"
    rb"[<DICT><LIST>]<PUT>\d+\n"
    rb"|[<EMPTY_DICT><EMPTY_LIST>]<BINPUT>[\0\1]"
    rb"|<GLOBAL>[\w.]+\n[\w.]+\n(?:<PUT>\d+\n|<BINPUT>[\0\1]|<MARK>)"
    rb")"
)


def starts_pickle(head: bytes) -> bool:
    return compiled(_START).match(head) is not None
