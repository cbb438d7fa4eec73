"""Runs of bytes that a pickle holds, and that stay in the file."""

import pickle
import threading
from bisect import bisect_right

from explorer.core.messages import tr, tr_count
from explorer.core.recent import Recent, Token
from explorer.core.source import Buffer, ByteSource
from explorer.core.tensor import Sealed
from explorer.formats.failures import Damaged, Unsupported
from explorer.formats.nesting import context

# A shorter array is read along with the pickle.
LAZY_FROM = 256
# No NumPy number is longer, and no file as short.
SCALAR_BYTES = 16
_TEXT_CHUNK = 256 << 10
# In UTF-8, each byte from 0x80 up becomes one of these and a second byte.
_LEAD_BYTES = b"\xc2\xc3"
_LOWEST_LEAD_BYTE = 0xC0


def kept_outside() -> Unsupported:
    return Unsupported(
        tr(
            "{file} is a pickle that refers to data which is kept outside it. Load it with the program that "
            "saved it, and save the result with torch.save or paddle.save.",
            file=context.current().file.path.name,
        )
    )


def byte_count(count: int) -> str:
    return tr_count("{count:,} byte", "{count:,} bytes", count)


class Payload(Sealed):
    """Protocol 2 spells the bytes as UTF-8 `text`. `seen` is as much of their start as has been read."""

    __slots__ = ("mutable", "seen", "source", "text")

    def __init__(self, source: ByteSource, opcode: int, seen: Buffer = b"") -> None:
        self.source, self.seen = source, seen
        self.text = opcode in (pickle.BINUNICODE[0], pickle.BINUNICODE8[0])
        self.mutable = opcode == pickle.BYTEARRAY8[0]

    def head(self, count: int) -> bytes:
        length = min(self.source.size, 2 * count if self.text else count)
        start = self.seen[:length] if len(self.seen) >= length else self.source.read(0, length)
        if self.text:
            return str(start, "utf-8", "ignore").encode("latin1", "replace")[:count]
        return bytes(start)

    def decoded(self, size: int | None = None) -> ByteSource:
        """The bytes themselves. Knowing their `size` saves a pass over text."""
        if not self.text:
            return self.source
        if size is None:
            size = sum(len(bytes(chunk).translate(None, _LEAD_BYTES)) for chunk in self.source.chunks())
        return _Latin1Text(self.source, min(size, self.source.size))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Payload) or (self.text, self.source.size) != (other.text, other.source.size):
            return False
        return all(
            bytes(a) == bytes(b) for a, b in zip(self.source.chunks(), other.source.chunks(), strict=True)
        )

    def __hash__(self) -> int:
        return self.source.size

    def __repr__(self) -> str:
        return byte_count(self.source.size)


# Known (decoded, encoded) offsets, so that a read need not start from the beginning.
_marks: Recent[Token, tuple[threading.Lock, list[tuple[int, int]]]] = Recent(256)


class _Latin1Text(ByteSource):
    """Bytes that protocol 2 stored as UTF-8 text, where those from 0x80 up take two."""

    __slots__ = ("_text", "_token")

    def __init__(self, text: ByteSource, size: int) -> None:
        self._text, self.size = text, size
        self._token = Token()

    @property
    def is_remote(self) -> bool:
        return self._text.is_remote

    def read_into(self, offset: int, target: memoryview) -> None:
        lock, marks = _marks.get(self._token, lambda: (threading.Lock(), [(0, 0)]))
        with lock:
            decoded, encoded = marks[bisect_right(marks, (offset, self._text.size)) - 1]
            while target:
                text = self._text.read(encoded, min(_TEXT_CHUNK, self._text.size - encoded))
                if text and text[-1] >= _LOWEST_LEAD_BYTE:
                    del text[-1]
                try:
                    data = text.decode().encode("latin1")
                except UnicodeError:
                    data = b""
                if not data:
                    raise Damaged(
                        tr("A pickle is damaged: its bytes do not fill the array or file that they hold.")
                    )
                wanted = data[offset - decoded : offset - decoded + len(target)]
                target[: len(wanted)] = wanted
                target, offset = target[len(wanted) :], offset + len(wanted)
                decoded, encoded = decoded + len(data), encoded + len(text)
                if decoded > marks[-1][0]:
                    marks.append((decoded, encoded))

    def verify(self) -> None:
        self._text.verify()
