"""Regular expressions over a pickle's instructions, with each opcode under its name in `pickle`."""

import pickle
import re

_OPCODE_NAME = re.compile(rb"<([A-Z][A-Z_0-9]+)>")


def pattern(spelled: bytes) -> bytes:
    """In `spelled`, <NAME> stands for the opcode `pickle.NAME`."""
    return _OPCODE_NAME.sub(lambda name: re.escape(getattr(pickle, name[1].decode())), spelled)


PROTOCOL_HEADER = pattern(rb"<PROTO>[\x02-\x05]")
# Protocols 0 and 1 have no header: they start with a container or a class, which is memoized or called.
_START_WITHOUT_HEADER = pattern(
    rb"<MARK>*(?:"
    rb"[<DICT><LIST>]<PUT>\d+\n"
    rb"|[<EMPTY_DICT><EMPTY_LIST>]<BINPUT>[\0\1]"
    rb"|<GLOBAL>[\w.]+\n[\w.]+\n(?:<PUT>\d+\n|<BINPUT>[\0\1]|<MARK>)"
    rb")"
)
_START = re.compile(PROTOCOL_HEADER + b"|" + _START_WITHOUT_HEADER)


def starts_pickle(head: bytes) -> bool:
    return _START.match(head) is not None
