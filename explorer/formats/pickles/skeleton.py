"""Steps through a pickle without building it, and leaves the bytes of its arrays and nested files on disk.

The C unpickler is fast but copies every payload. So it is given a skeleton of the pickle, which takes each
payload from a queue, as if it were an out-of-band buffer. A regular expression skips what lies in between.

The unpickler would also hash whatever a pickle gives it as a key, and a key can be built to take forever or
to overflow the stack. So the reader carries out the instructions that hash, and a few others that need care.
"""

import pickle
import re
from collections import deque
from collections.abc import Callable, Iterator
from enum import Enum, auto
from functools import cache
from typing import Any

from explorer.core import progress
from explorer.core.errors import PastLimit
from explorer.core.source import ByteSource, Slice
from explorer.formats.containers import opening
from explorer.formats.pickles.payloads import LAZY_FROM, SCALAR_BYTES, Payload, kept_outside

_WINDOW = 8 << 10
_MAX_WINDOW = 256 << 10
_MARGIN = 512
_SHORT = 64
MAX_SKELETON_BYTES = 512 << 20
_TOO_LARGE = f"its index is larger than {MAX_SKELETON_BYTES >> 20} MiB"
# Counted by the bytes that could be such an instruction, which overstates them a little.
MAX_OBJECTS = 40_000_000
_MAKERS = b"]})2NR\x81\x85\x86\x87\x88\x89\x8f"


class Step(Enum):
    """An instruction that is left to the reader. It arrives as the persistent id (operands, step)."""

    FILL = auto()
    SET_ITEM = auto()
    DICT = auto()
    FROZENSET = auto()
    NEW = auto()
    DISCARD = auto()


# With each step, the code that gathers its operands from the stack.
_STEPS = {
    pickle.SETITEMS[0]: (pickle.LIST + pickle.TUPLE2, Step.FILL),
    pickle.ADDITEMS[0]: (pickle.LIST + pickle.TUPLE2, Step.FILL),
    pickle.SETITEM[0]: (pickle.TUPLE3, Step.SET_ITEM),
    pickle.DICT[0]: (pickle.LIST, Step.DICT),
    pickle.FROZENSET[0]: (pickle.LIST, Step.FROZENSET),
    pickle.NEWOBJ[0]: (pickle.TUPLE2, Step.NEW),
    pickle.NEWOBJ_EX[0]: (pickle.TUPLE3, Step.NEW),
}
_HAND_OVER = pickle.NEXT_BUFFER + pickle.TUPLE2 + pickle.BINPERSID
_NEED_OUTSIDE_DATA = pickle.NEXT_BUFFER + pickle.EXT1 + pickle.EXT2 + pickle.EXT4
# joblib writes an array's bytes into the pickle as they are, after the BUILD of an object of this class.
JOBLIB_ARRAY = "NumpyArrayWrapper"


def _counted(padding: bytes, below: int) -> bytes:
    return b"|".join(rb"\x%02x%b.{%d}" % (length, padding, length) for length in range(below))


@cache
def _ordinary(with_build: bool) -> re.Pattern[bytes]:
    """Matches a run of the instructions that go to the unpickler as they are."""
    instructions = [
        rb"[(12NQRaelot)\]}\x85-\x89\x8f\x93\x94\x98%b]" % (pickle.BUILD if with_build else b""),
        rb"[Khq\x80].",
        # The unpickler allocates its memo up to the highest index, so that is held below 2**25.
        rb"r...[\x00\x01]",
        rb"[Jj]....",
        rb"M..",
        rb"[XT](?:" + _counted(rb"\0\0\0", _SHORT) + b")",
        rb"[\x8cU\x8a](?:" + _counted(b"", _SHORT) + b")",
        rb"C(?:" + _counted(b"", SCALAR_BYTES + 1) + b")",
        rb"G.{8}",
        rb"[ci][^\n]*\n[^\n]*\n",
        rb"[FILPSVg][^\n]*\n",
        rb"p\d{1,7}\n",
    ]
    # The alternative that never matches keeps early Python 3.11 from ending the run mid-instruction.
    return re.compile(b"(?:" + b"|".join(instructions) + b"|(?!))*+", re.DOTALL)


# Instructions followed by a length, and that length's width.
_SIZED = {
    **dict.fromkeys(b"\x8cCU\x8a", 1),
    **dict.fromkeys(b"XBT\x8b", 4),
    **dict.fromkeys(b"\x8d\x8e\x96", 8),
}
_LINES = b"ciFILPSVgp"
# Instructions with an operand of a fixed width.
_FIXED, _LONGEST_FIXED = b"KhqrJjMG\x80", 9
_BYTES = b"CB\x8e\x96"
_TEXT = b"X\x8d"
_MEMO = rb"(?:\x94|q.|r....)?"
_FRAME = rb"(?:\x95.{8})?"
# Protocol 2 spells bytes as _codecs.encode(text, "latin1").
_ENCODED = rb"(?s)" + _MEMO + rb"(?:X\x06\0\0\0latin1" + _MEMO + rb"|h.|j....)\x86" + _MEMO + b"R"
# An array's state ends with its order and its bytes. Then comes BUILD, or one more argument for dill.
_BEFORE_ARRAY = rb"(?s)(?:[\x88\x89]|I0[01]\n)(?:c_codecs\nencode\n" + _MEMO + rb"|h.|j....)?\Z"
_ENDS_ARRAY_STATE = _MEMO + b"t" + _MEMO + _FRAME + b"(?:b|N" + _FRAME + b"t)"
_AFTER_ARRAY = {
    **dict.fromkeys(b"BT\x8e", b"(?s)" + _FRAME + _ENDS_ARRAY_STATE),
    **dict.fromkeys(_TEXT, _ENCODED + _ENDS_ARRAY_STATE),
}
# Protocol 5's arrays.
_BEFORE_BUFFER = rb"(?s)(?:_frombuffer\x94\x93\x94|h.|j....)\(\Z"
_AFTER_BUFFER = (
    rb"(?s)" + _FRAME + _MEMO + rb"(?:\x8c\x05numpy|h.|j....).{0,200}?(?:\x8c\x01[CFK]\x94|h.|j....)"
    rb"(?:\(?(?:K.)+[\x87t]\x94)?t\x94R"
)
_compiled = cache(re.compile)


class Skeleton:
    """The pickle at `start`. Raises EOFError if it has no end, and ValueError if it is no pickle.

    `as_file` gives the value for bytes that are a file of their own, and None for others.
    """

    def __init__(self, source: ByteSource, start: int, as_file: Callable[[Payload], Any]) -> None:
        self._source, self._as_file = source, as_file
        self._code = bytearray()
        self._window, self._base, self._at, self._window_size = bytearray(), start, 0, _WINDOW
        self._handed_on = 0
        # What each NEXT_BUFFER instruction in the code takes.
        self.supplied: deque[Any] = deque()

    @property
    def position(self) -> int:
        """In the source, after the latest piece."""
        return self._base + self._at

    def move_to(self, position: int) -> None:
        progress.check()
        if position >= self._source.size:
            raise EOFError
        self._window = self._source.read(position, min(self._window_size, self._source.size - position))
        self._base, self._at = position, 0

    def pieces(self) -> Iterator[bytearray]:
        """The code in one piece, but for joblib's, which has a piece up to each BUILD."""
        code, objects, ordinary = self._code, 0, _ordinary(with_build=True)
        joblib_mark = JOBLIB_ARRAY.encode()
        is_joblib = False
        while True:
            window = self._window
            match = ordinary.match(window, self._at)
            assert match is not None
            run = match[0]
            if not is_joblib and joblib_mark in run:
                ordinary, is_joblib = _ordinary(with_build=False), True
                continue
            self._at = at = match.end()
            code += run
            objects += len(run) - len(run.translate(None, _MAKERS))
            if objects > MAX_OBJECTS:
                raise PastLimit(f"its index builds more than {MAX_OBJECTS:,} objects")
            if at < len(window) and window[at] in _STEPS:
                gather, step = _STEPS[window[at]]
                code += gather + _HAND_OVER
                self.supplied.append(step)
                self._at, objects = at + 1, objects + 1
                continue
            self._require_room(0)
            if len(window) - at < _MARGIN and self._more_follows():
                self._window_size = max(self._window_size, min(2 * self._window_size, _MAX_WINDOW))
                self.move_to(self.position)
            elif at >= len(window):
                raise EOFError
            elif (opcode := window[at]) in pickle.STOP + pickle.BUILD:
                code.append(opcode)
                self._at += 1
                opening.current().allowance.spend_on_index(len(code))
                self._handed_on += len(code)
                yield code
                if opcode == pickle.STOP[0]:
                    return
                code = self._code = bytearray()
            else:
                self._take(opcode)

    def _more_follows(self) -> bool:
        return self._base + len(self._window) < self._source.size

    def _require_room(self, more: int) -> None:
        if self._handed_on + len(self._code) + more > MAX_SKELETON_BYTES:
            raise PastLimit(_TOO_LARGE)

    def _take(self, opcode: int) -> None:
        """One instruction that is not ordinary."""
        left = len(self._window) - self._at
        if opcode in _SIZED:
            self._take_sized(opcode)
        elif opcode == pickle.FRAME[0]:
            self._at += 9
        elif opcode == pickle.POP[0]:
            if self._code.endswith(pickle.REDUCE):
                self._code += _HAND_OVER
                self.supplied.append(Step.DISCARD)
            self._code += pickle.POP
            self._at += 1
        elif opcode in _LINES and self._more_follows() and self._window.count(b"\n", self._at) < 2:
            self._window_size *= 2
            if self._window_size > MAX_SKELETON_BYTES:
                raise PastLimit(_TOO_LARGE)
            self.move_to(self.position)
        elif opcode == pickle.LONG_BINPUT[0] and left >= 5:
            raise ValueError(f"byte {self.position:,} numbers an object past the limit of {1 << 25:,}")
        elif opcode in _NEED_OUTSIDE_DATA:
            raise kept_outside()
        elif not self._more_follows() and (opcode in _LINES or (opcode in _FIXED and left < _LONGEST_FIXED)):
            raise EOFError
        else:
            raise ValueError(f"byte {self.position:,} is not a pickle instruction")

    def _take_sized(self, opcode: int) -> None:
        head = self._window[self._at : self._at + 1 + _SIZED[opcode]]
        first, length = self.position + len(head), int.from_bytes(head[1:], "little")
        after = first + length
        if after >= self._source.size:
            raise EOFError
        held = self._window[first - self._base : after - self._base]
        if after + _MARGIN > self._base + len(self._window) and self._more_follows():
            self._window_size = _WINDOW
            self.move_to(after)
        self._at = after - self._base
        data = Slice(self._source, first, length)
        if length >= LAZY_FROM and self._is_array(opcode):
            value = Payload(data, opcode)
        elif length > SCALAR_BYTES and (opcode in _BYTES or self._is_encoded(opcode, length)):
            value = self._as_file(Payload(data, opcode, held))
        else:
            value = None
        if value is None:
            self._require_room(length)
            self._code += head + (held if len(held) == length else data.read(0, length))
        else:
            self._code += pickle.NEXT_BUFFER
            self.supplied.append(value)

    def _is_followed_by(self, pattern: bytes) -> bool:
        return _compiled(pattern).match(self._window, self._at) is not None

    def _is_encoded(self, opcode: int, length: int) -> bool:
        return opcode in _TEXT and length >= LAZY_FROM and self._is_followed_by(_ENCODED)

    def _is_array(self, opcode: int) -> bool:
        before = self._code[-32:]
        if opcode in _AFTER_ARRAY and self._is_followed_by(_AFTER_ARRAY[opcode]):
            return _compiled(_BEFORE_ARRAY).search(before) is not None
        return (
            opcode in _BYTES
            and _compiled(_BEFORE_BUFFER).search(before) is not None
            and self._is_followed_by(_AFTER_BUFFER)
            and b"_frombuffer" in self._code
        )
