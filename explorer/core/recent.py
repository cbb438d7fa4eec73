"""Keeps what is costly to work out for the few objects in use, and for no longer than they live."""

import os
import threading
from collections.abc import Callable
from functools import lru_cache
from typing import Any, Generic, TypeVar
from weakref import WeakKeyDictionary

K = TypeVar("K")
V = TypeVar("V")


class Recent(Generic[K, V]):
    """Like `lru_cache`, which would keep each key alive, and with it a file. No value may hold its key."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._values: WeakKeyDictionary[K, V] = WeakKeyDictionary()
        self._lock = threading.Lock()

    def get(self, key: K, make: Callable[[], V]) -> V:
        with self._lock:
            value = self._values.pop(key) if key in self._values else make()
            self._values[key] = value
            if len(self._values) > self._count:
                del self._values[next(iter(self._values))]
            return value

    def forget(self, key: K) -> None:
        with self._lock:
            self._values.pop(key, None)


class Token:
    """A key for `Recent` that stays the same in every copy of its owner that is sent to another process."""

    __slots__ = ("__weakref__", "_name")

    def __init__(self, name: bytes | None = None) -> None:
        self._name = name or os.urandom(12)

    def __reduce__(self) -> tuple[Any, ...]:
        return _received, (self._name,)


@lru_cache(maxsize=256)
def _received(name: bytes) -> Token:
    return Token(name)
