"""Steps through a pickle without building it, and leaves the bytes of its NumPy arrays on disk.

The C unpickler is fast but copies every payload. So it is given a skeleton of the pickle, in which each
array's bytes are replaced by a persistent id. A regular expression skips the instructions in between.

It would also hash whatever a pickle gives it as a key, and a key can be built to take forever or to
overflow the stack. So the instructions that hash are replaced too, and the reader carries them out.
"""

import pickle
import re
from functools import cache
from typing import NamedTuple

from explorer.core import progress
from explorer.core.errors import PastLimit
from explorer.core.source import ByteSource, Slice
from explorer.core.tensor import Sealed

_WINDOW = 8 << 10
_MAX_WINDOW = 256 << 10
_MARGIN = 512
_SHORT = 64
_LAZY_FROM = 256
MAX_SKELETON_BYTES = 512 << 20
_TOO_LARGE = f"its index is larger than {MAX_SKELETON_BYTES >> 20} MiB"
# Counted by the bytes that could be such an instruction, which overstates them a little.
MAX_OBJECTS = 40_000_000
_MAKERS = b"]})2NR\x81\x85\x86\x87\x88\x89\x8f"
_AS_ID = {
    pickle.SETITEMS[0]: pickle.LIST + pickle.TUPLE2 + pickle.BINPERSID,
    pickle.ADDITEMS[0]: pickle.LIST + pickle.TUPLE2 + pickle.BINPERSID,
    pickle.SETITEM[0]: pickle.TUPLE3 + pickle.BINPERSID,
    pickle.DICT[0]: pickle.LIST + pickle.TUPLE1 + pickle.BINPERSID,
    pickle.FROZENSET[0]: pickle.LIST + pickle.NONE + pickle.TUPLE2 + pickle.BINPERSID,
}


def _counted(padding: bytes) -> bytes:
    return b"|".join(rb"\x%02x%b.{%d}" % (length, padding, length) for length in range(_SHORT))


_ORDINARY = re.compile(
    b"(?:"
    + b"|".join(
        [
            rb"[(012NQRabelot)\]}\x81\x85-\x89\x8f\x92-\x94\x98]",
            rb"[Khq\x80].",
            # The unpickler allocates its memo up to the highest index, so that is held below 2**25.
            rb"r...[\x00\x01]",
            rb"[Jj]....",
            rb"M..",
            rb"[XBT](?:" + _counted(rb"\0\0\0") + b")",
            rb"[\x8cCU\x8a](?:" + _counted(b"") + b")",
            rb"G.{8}",
            rb"[ci][^\n]*\n[^\n]*\n",
            rb"[FILPSVg][^\n]*\n",
            rb"p\d{1,7}\n",
        ]
    )
    # The alternative that never matches keeps early Python 3.11 from ending the run mid-instruction.
    + b"|(?!))*+",
    re.DOTALL,
)
# Instructions followed by a length, and that length's width.
_SIZED = {
    **dict.fromkeys(b"\x8cCU\x8a", 1),
    **dict.fromkeys(b"XBT\x8b", 4),
    **dict.fromkeys(b"\x8d\x8e\x96", 8),
}
_LINES = b"ciFILPSVgp"
_MEMO = rb"(?:\x94|q.|r....)?"
_ENDS_ARRAY_STATE = _MEMO + b"t" + _MEMO + b"b"
_ENCODED = _MEMO + rb"(?:X\x06\0\0\0latin1" + _MEMO + rb"|h.|j....)\x86" + _MEMO + b"R"
_FRAME = rb"(?:\x95.{8})?"
_AFTER_ARRAY = {
    **dict.fromkeys(b"BT\x8e", b"(?s)" + _FRAME + _ENDS_ARRAY_STATE),
    ord("X"): b"(?s)" + _ENCODED + _ENDS_ARRAY_STATE,
}
# The rarer payloads: a torch storage as the only argument of a call, and protocol 5's arrays.
_AFTER_STORAGE = rb"(?s)" + _FRAME + rb"(?:" + _ENCODED + rb")?" + _MEMO + rb"(?:\x85|t)" + _MEMO + b"R"
_STORAGE_STARTS = (b"\x80\x02\x8a\x0al", b"\xc2\x80\x02\xc2\x8a")
_BEFORE_BUFFER = rb"(?s)(?:_frombuffer\x94\x93\x94|h.|j....)\(\Z"
_AFTER_BUFFER = (
    rb"(?s)" + _FRAME + _MEMO + rb"(?:\x8c\x05numpy|h.|j....).{0,200}?(?:\x8c\x01[CFK]\x94|h.|j....)"
    rb"(?:\(?(?:K.)+[\x87t]\x94)?t\x94R"
)
_compiled = cache(re.compile)


class Payload(Sealed):
    """An array's bytes, still in the file. Protocol 2 spells them as UTF-8 `text`."""

    __slots__ = ("mutable", "source", "text")

    def __init__(self, source: ByteSource, opcode: int) -> None:
        self.source = source
        self.text, self.mutable = opcode == pickle.BINUNICODE[0], opcode == pickle.BYTEARRAY8[0]


class Skeleton(NamedTuple):
    code: bytearray
    payloads: list[Payload]
    end: int


def skeleton(source: ByteSource, start: int) -> Skeleton:
    """Raises EOFError if the pickle at `start` has no end, and ValueError if it is no pickle."""
    code, payloads = bytearray(), list[Payload]()
    window, base, at, window_size = bytearray(), start, 0, _WINDOW

    objects = 0

    def move_to(position: int) -> None:
        nonlocal window, base, at
        progress.check()
        if position >= source.size:
            raise EOFError
        window, base, at = source.read(position, min(window_size, source.size - position)), position, 0

    def more_follows() -> bool:
        return base + len(window) < source.size

    def is_payload(opcode: int, first: int) -> bool:
        if opcode in _AFTER_ARRAY and _compiled(_AFTER_ARRAY[opcode]).match(window, at):
            return True
        if _compiled(_AFTER_STORAGE).match(window, at):
            return source.read(first, 5) in _STORAGE_STARTS
        return (
            opcode in b"B\x8e\x96"
            and re.search(_BEFORE_BUFFER, code[-16:]) is not None
            and _compiled(_AFTER_BUFFER).match(window, at) is not None
            and b"_frombuffer" in code
        )

    while True:
        match = _ORDINARY.match(window, at)
        assert match is not None
        run, at = match[0], match.end()
        code += run
        objects += len(run) - len(run.translate(None, _MAKERS))
        if at < len(window) and window[at] in _AS_ID:
            code += _AS_ID[window[at]]
            at += 1
            continue
        if len(code) > MAX_SKELETON_BYTES:
            raise PastLimit(_TOO_LARGE)
        if objects > MAX_OBJECTS:
            raise PastLimit(f"its index builds more than {MAX_OBJECTS:,} objects")
        if len(window) - at < _MARGIN and more_follows():
            window_size = max(window_size, min(2 * window_size, _MAX_WINDOW))
            move_to(base + at)
            continue
        if at >= len(window):
            raise EOFError
        opcode = window[at]
        if opcode == pickle.STOP[0]:
            code += pickle.STOP
            return Skeleton(code, payloads, base + at + 1)
        if opcode == pickle.FRAME[0]:
            at += 9
        elif opcode in _SIZED:
            head = window[at : at + 1 + _SIZED[opcode]]
            first, length = base + at + len(head), int.from_bytes(head[1:], "little")
            after = first + length
            if after >= source.size:
                raise EOFError
            before, before_base = window, base
            if after + _MARGIN > base + len(window) and more_follows():
                window_size = _WINDOW
                move_to(after)
            at = after - base
            if length >= _LAZY_FROM and is_payload(opcode, first):
                code += pickle.BININT + len(payloads).to_bytes(4, "little") + pickle.BINPERSID
                payloads.append(Payload(Slice(source, first, length), opcode))
            elif len(code) + length > MAX_SKELETON_BYTES:
                raise PastLimit(_TOO_LARGE)
            else:
                held = before[first - before_base : after - before_base]
                code += head + (held if len(held) == length else source.read(first, length))
        elif opcode in _LINES and more_follows() and window.count(b"\n", at) < 2:
            if (window_size := 2 * window_size) > MAX_SKELETON_BYTES:
                raise PastLimit(_TOO_LARGE)
            move_to(base + at)
        elif opcode == pickle.LONG_BINPUT[0] and at + 5 <= len(window):
            raise ValueError(f"byte {base + at:,} numbers an object past the limit of {1 << 25:,}")
        elif not more_follows() and (opcode in _LINES or len(window) - at < _MARGIN):
            raise EOFError
        else:
            raise ValueError(f"byte {base + at:,} is not a pickle instruction that checkpoints use")
