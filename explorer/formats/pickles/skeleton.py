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
from enum import IntEnum, auto
from functools import cache
from typing import Any

from explorer.core import progress
from explorer.core.errors import PastLimit
from explorer.core.messages import tr
from explorer.core.source import ByteSource, Slice
from explorer.formats.nesting import context
from explorer.formats.pickles.opcodes import compiled
from explorer.formats.pickles.payloads import LAZY_FROM, SCALAR_BYTES, Payload, kept_outside

_WINDOW = 8 << 10
_MAX_WINDOW = 256 << 10
# The window moves on when less than this is left, so that it holds a whole instruction and what follows.
_MARGIN = 512
# Text shorter than this is ordinary.
_SHORT = 64
# How much of the code before some bytes can show that they are an array's.
_LOOK_BACK = 32
MAX_SKELETON_BYTES = 512 << 20
_TOO_LARGE = tr("its index is larger than {size} MiB", size=MAX_SKELETON_BYTES >> 20)
# The unpickler allocates its memo up to the highest index.
_MAX_MEMO_INDEX = 1 << 25
# Counted by the bytes that could be such an instruction, which overstates them a little.
MAX_OBJECTS = 40_000_000
_MAKERS = (
    pickle.EMPTY_LIST
    + pickle.EMPTY_DICT
    + pickle.EMPTY_TUPLE
    + pickle.EMPTY_SET
    + pickle.DUP
    + pickle.NONE
    + pickle.REDUCE
    + pickle.NEWOBJ
    + pickle.TUPLE1
    + pickle.TUPLE2
    + pickle.TUPLE3
    + pickle.NEWTRUE
    + pickle.NEWFALSE
)


class Handover(IntEnum):
    """An instruction that is left to the reader. It arrives as the persistent id (operands, this)."""

    FILL = auto()
    SET_ITEM = auto()
    DICT = auto()
    FROZENSET = auto()
    NEW = auto()
    DISCARD = auto()


# With each, the code that gathers its operands from the stack.
_HANDOVERS = {
    pickle.SETITEMS[0]: (pickle.LIST + pickle.TUPLE2, Handover.FILL),
    pickle.ADDITEMS[0]: (pickle.LIST + pickle.TUPLE2, Handover.FILL),
    pickle.SETITEM[0]: (pickle.TUPLE3, Handover.SET_ITEM),
    pickle.DICT[0]: (pickle.LIST, Handover.DICT),
    pickle.FROZENSET[0]: (pickle.LIST, Handover.FROZENSET),
    pickle.NEWOBJ[0]: (pickle.TUPLE2, Handover.NEW),
    pickle.NEWOBJ_EX[0]: (pickle.TUPLE3, Handover.NEW),
}
_HAND_OVER = pickle.NEXT_BUFFER + pickle.TUPLE2 + pickle.BINPERSID
_NEED_OUTSIDE_DATA = pickle.NEXT_BUFFER + pickle.EXT1 + pickle.EXT2 + pickle.EXT4
# joblib writes an array's bytes into the pickle as they are, after the BUILD of an object of this class.
JOBLIB_ARRAY = "NumpyArrayWrapper"


def _with_lengths(padding: bytes, below: int) -> bytes:
    """Matches a length, the `padding` that widens it, and as many bytes as it says."""
    lengths = (rb"\x%02x%b.{%d}" % (length, padding, length) for length in range(below))
    return b"(?:" + b"|".join(lengths) + b")"


@cache
def _ordinary(with_build: bool) -> re.Pattern[bytes]:
    """Matches a run of the instructions that go to the unpickler as they are."""
    without_operand = (
        rb"<MARK><POP_MARK><DUP><NONE><NEWTRUE><NEWFALSE><BINPERSID><REDUCE><OBJ><STACK_GLOBAL><MEMOIZE>"
        rb"<EMPTY_TUPLE><TUPLE><TUPLE1><TUPLE2><TUPLE3><EMPTY_LIST><LIST><APPEND><APPENDS>"
        rb"<EMPTY_DICT><EMPTY_SET><READONLY_BUFFER>"
    )
    if with_build:
        without_operand += rb"<BUILD>"
    instructions = [
        b"[" + without_operand + b"]",
        rb"[<BININT1><BINGET><BINPUT><PROTO>].",
        rb"<LONG_BINPUT>...[\x00\x01]",  # below _MAX_MEMO_INDEX
        rb"[<BININT><LONG_BINGET>]....",
        rb"<BININT2>..",
        rb"[<BINUNICODE><BINSTRING>]" + _with_lengths(rb"\0\0\0", _SHORT),
        rb"[<SHORT_BINUNICODE><SHORT_BINSTRING><LONG1>]" + _with_lengths(b"", _SHORT),
        rb"<SHORT_BINBYTES>" + _with_lengths(b"", SCALAR_BYTES + 1),
        rb"<BINFLOAT>.{8}",
        rb"[<GLOBAL><INST>][^\n]*\n[^\n]*\n",
        rb"[<FLOAT><INT><LONG><PERSID><STRING><UNICODE><GET>][^\n]*\n",
        rb"<PUT>\d{1,7}\n",
    ]
    # The alternative that never matches keeps early Python 3.11 from ending the run mid-instruction.
    return compiled(b"(?:" + b"|".join(instructions) + b"|(?!))*+")


# Instructions followed by a length, and that length's width.
_SIZED = {
    **dict.fromkeys(
        pickle.SHORT_BINUNICODE + pickle.SHORT_BINBYTES + pickle.SHORT_BINSTRING + pickle.LONG1, 1
    ),
    **dict.fromkeys(pickle.BINUNICODE + pickle.BINBYTES + pickle.BINSTRING + pickle.LONG4, 4),
    **dict.fromkeys(pickle.BINUNICODE8 + pickle.BINBYTES8 + pickle.BYTEARRAY8, 8),
}
# Instructions whose operands are lines of text.
_LINES = (
    pickle.GLOBAL
    + pickle.INST
    + pickle.FLOAT
    + pickle.INT
    + pickle.LONG
    + pickle.PERSID
    + pickle.STRING
    + pickle.UNICODE
    + pickle.GET
    + pickle.PUT
)
# Instructions with an operand of a fixed width.
_FIXED = (
    pickle.BININT1
    + pickle.BININT2
    + pickle.BININT
    + pickle.BINFLOAT
    + pickle.BINGET
    + pickle.LONG_BINGET
    + pickle.BINPUT
    + pickle.LONG_BINPUT
    + pickle.PROTO
)
# The lengths of whole instructions.
_LONGEST_FIXED, _FRAME_BYTES, _LONG_BINPUT_BYTES = 9, 9, 5
_BYTES = pickle.SHORT_BINBYTES + pickle.BINBYTES + pickle.BINBYTES8 + pickle.BYTEARRAY8
_TEXT = pickle.BINUNICODE + pickle.BINUNICODE8

# An array's bytes are known by the instructions around them. Any value may go to the memo or come from it.
_PUT = rb"(?:<MEMOIZE>|<BINPUT>.|<LONG_BINPUT>....)?"
_OR_GET = rb"|<BINGET>.|<LONG_BINGET>...."
_FRAME = rb"(?:<FRAME>.{8})?"
# Protocol 2 spells bytes as _codecs.encode(text, "latin1").
_ENCODED = _PUT + rb"(?:<BINUNICODE>\x06\0\0\0latin1" + _PUT + _OR_GET + rb")<TUPLE2>" + _PUT + rb"<REDUCE>"
# An array's state ends with its order and its bytes. Then comes BUILD, or one more argument for dill.
_BEFORE_ARRAY = (
    rb"(?:[<NEWTRUE><NEWFALSE>]|<INT>0[01]\n)(?:<GLOBAL>_codecs\nencode\n" + _PUT + _OR_GET + rb")?\Z"
    # Our own padding, before an array that was cloned.
    rb"|<MARK><POP_MARK>\Z"
)
_ENDS_ARRAY_STATE = _PUT + rb"<TUPLE>" + _PUT + _FRAME + rb"(?:<BUILD>|<NONE>" + _FRAME + rb"<TUPLE>)"
_AFTER_ARRAY = {
    **dict.fromkeys(pickle.BINBYTES + pickle.BINSTRING + pickle.BINBYTES8, _FRAME + _ENDS_ARRAY_STATE),
    **dict.fromkeys(_TEXT, _ENCODED + _ENDS_ARRAY_STATE),
}
# Protocol 5 calls _frombuffer with the bytes, the dtype, the shape, the order and perhaps the axes.
_BEFORE_BUFFER = rb"(?:_frombuffer<MEMOIZE><STACK_GLOBAL><MEMOIZE>" + _OR_GET + rb")<MARK>\Z"
_DTYPE_AND_SHAPE = rb"(?:<SHORT_BINUNICODE>\x05numpy" + _OR_GET + rb").{0,200}?"
_ORDER = rb"(?:<SHORT_BINUNICODE>\x01[CFK]<MEMOIZE>" + _OR_GET + rb")"
_AXES = rb"(?:<MARK>?(?:<BININT1>.)+[<TUPLE3><TUPLE>]<MEMOIZE>)?"
_AFTER_BUFFER = _FRAME + _PUT + _DTYPE_AND_SHAPE + _ORDER + _AXES + rb"<TUPLE><MEMOIZE><REDUCE>"


def _run_from(
    window: bytearray, at: int, ordinary: re.Pattern[bytes]
) -> tuple[int, bytearray, list[Handover]]:
    """Goes on to an instruction that needs more care. Gives its place, the code so far and its handovers."""
    code, handovers, match, size = bytearray(), [], ordinary.match, len(window)
    # An index of a million objects comes through here two million times.
    while run := match(window, at):
        code += run[0]
        at = run.end()
        if at >= size or window[at] not in _HANDOVERS:
            break
        gather, handover = _HANDOVERS[window[at]]
        code += gather
        code += _HAND_OVER
        handovers.append(handover)
        at += 1
    return at, code, handovers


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
            at, run, handovers = _run_from(window, self._at, ordinary)
            if not is_joblib and joblib_mark in run:
                ordinary, is_joblib = _ordinary(with_build=False), True
                continue
            passed = window[self._at : at]
            objects += len(passed) - len(passed.translate(None, _MAKERS)) + len(handovers)
            if objects > MAX_OBJECTS:
                raise PastLimit(tr("its index builds more than {limit:,} objects", limit=MAX_OBJECTS))
            self._at = at
            code += run
            self.supplied += handovers
            self._require_room(0)
            if len(window) - at < _MARGIN and self._more_follows():
                self._window_size = max(self._window_size, min(2 * self._window_size, _MAX_WINDOW))
                self.move_to(self.position)
            elif at >= len(window):
                raise EOFError
            elif (opcode := window[at]) in pickle.STOP + pickle.BUILD:
                code.append(opcode)
                self._at += 1
                context.current().allowance.spend_on_index(len(code))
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
            self._at += _FRAME_BYTES
        elif opcode == pickle.POP[0]:
            if self._code.endswith(pickle.REDUCE):
                self._code += _HAND_OVER
                self.supplied.append(Handover.DISCARD)
            self._code += pickle.POP
            self._at += 1
        elif opcode in _LINES and self._more_follows() and self._window.count(b"\n", self._at) < 2:
            self._window_size *= 2
            if self._window_size > MAX_SKELETON_BYTES:
                raise PastLimit(_TOO_LARGE)
            self.move_to(self.position)
        elif opcode == pickle.LONG_BINPUT[0] and left >= _LONG_BINPUT_BYTES:
            raise ValueError(
                tr(
                    "byte {position:,} numbers an object past the limit of {limit:,}",
                    position=self.position,
                    limit=_MAX_MEMO_INDEX,
                )
            )
        elif opcode in _NEED_OUTSIDE_DATA:
            raise kept_outside()
        elif not self._more_follows() and (opcode in _LINES or (opcode in _FIXED and left < _LONGEST_FIXED)):
            raise EOFError
        else:
            raise ValueError(tr("byte {position:,} is not a pickle instruction", position=self.position))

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

    def _is_followed_by(self, spelled: bytes) -> bool:
        return compiled(spelled).match(self._window, self._at) is not None

    def _is_encoded(self, opcode: int, length: int) -> bool:
        return opcode in _TEXT and length >= LAZY_FROM and self._is_followed_by(_ENCODED)

    def _is_array(self, opcode: int) -> bool:
        before = self._code[-_LOOK_BACK:]
        if opcode in _AFTER_ARRAY and self._is_followed_by(_AFTER_ARRAY[opcode]):
            return compiled(_BEFORE_ARRAY).search(before) is not None
        return (
            opcode in _BYTES
            and compiled(_BEFORE_BUFFER).search(before) is not None
            and self._is_followed_by(_AFTER_BUFFER)
            and b"_frombuffer" in self._code
        )
