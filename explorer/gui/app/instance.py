"""One window per user and screen: a later start hands its files to the first, and leaves."""

from __future__ import annotations

import json
import os
import sys
import time
import zlib
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, Self

from PySide6.QtCore import QLockFile, QStandardPaths, qInstallMessageHandler

from explorer.core.errors import CheckpointError
from explorer.core.paths import Location, as_location
from explorer.core.urls import Url

if TYPE_CHECKING:
    from PySide6.QtNetwork import QLocalServer, QLocalSocket

# Several files double-clicked together start as many programs, while the first is still loading Qt.
_PATIENCE_SECONDS = 4
_PATIENCE_MILLISECONDS = _PATIENCE_SECONDS * 1000
_RETRY_SECONDS = 0.02
# What Windows calls ASFW_ANY.
_ANY_PROCESS = -1
_TAKEN = b"taken\n"
ACTIVATION_TOKEN = "XDG_ACTIVATION_TOKEN"


class OpenRequest(NamedTuple):
    """What one start of the program asks for."""

    opened: list[Location]
    compared: list[Location]
    # Wayland lets a window come to the front only with the token that the click was given.
    token: str = ""

    def encoded(self) -> bytes:
        def spelled(location: Location) -> str:
            return location.with_credentials if isinstance(location, Url) else str(location)

        return json.dumps(self, default=spelled).encode() + b"\n"

    @classmethod
    def decoded(cls, line: bytes) -> Self:
        opened, compared, token = json.loads(line)
        return cls([*map(as_location, opened)], [*map(as_location, compared)], token)


def _address() -> str:
    """In a folder that only this user can enter. Empty if there is no such folder."""
    places = QStandardPaths.StandardLocation
    # Qt warns where it has to make that folder itself, which does no harm.
    qInstallMessageHandler(lambda *_: None)
    folder = QStandardPaths.writableLocation(
        places.RuntimeLocation if sys.platform == "linux" else places.TempLocation
    )
    qInstallMessageHandler(None)
    if not folder:
        return ""
    screen = repr([os.environ.get(name) for name in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")])
    return f"{folder}/checkpoint-explorer-{zlib.crc32(screen.encode()):x}"


class Instance:
    def __init__(self) -> None:
        self._address = _address()
        self._lock = QLockFile(self._address + ".lock")
        # Age says nothing; a lock is stale when its process is gone.
        self._lock.setStaleLockTime(0)
        self._server: QLocalServer | None = None

    def hand_over(self, request: OpenRequest) -> bool:
        """False if no window takes it, and this program should open its own."""
        end = time.monotonic() + _PATIENCE_SECONDS
        while self._address and not self._lock.tryLock(0) and time.monotonic() < end:
            if self._lock.error() != QLockFile.LockError.LockFailedError:
                break
            from PySide6.QtNetwork import QLocalSocket

            socket = QLocalSocket()
            socket.connectToServer(self._address)
            if socket.waitForConnected(_PATIENCE_MILLISECONDS):
                return _send(socket, request)
            time.sleep(_RETRY_SECONDS)
        return False

    def listen(self, take: Callable[[OpenRequest], None]) -> None:
        """Does nothing unless `hand_over` found this program to be the first."""
        if not self._lock.isLocked():
            return
        from PySide6.QtNetwork import QLocalServer

        QLocalServer.removeServer(self._address)
        server = self._server = QLocalServer()
        server.setSocketOptions(QLocalServer.SocketOption.UserAccessOption)

        def accept() -> None:
            while socket := server.nextPendingConnection():
                socket.disconnected.connect(socket.deleteLater)
                socket.readyRead.connect(lambda socket=socket: _receive(socket, take))
                _receive(socket, take)

        server.newConnection.connect(accept)
        server.listen(self._address)

    def close(self) -> None:
        if self._server:
            self._server.close()
        self._lock.unlock()


def _send(socket: QLocalSocket, request: OpenRequest) -> bool:
    if sys.platform == "win32":
        import ctypes

        # Only the program that the user just started may give the foreground away.
        ctypes.windll.user32.AllowSetForegroundWindow(_ANY_PROCESS)
    socket.write(request.encoded())
    socket.flush()
    return socket.waitForReadyRead(_PATIENCE_MILLISECONDS) and socket.readAll().data() == _TAKEN


def _receive(socket: QLocalSocket, take: Callable[[OpenRequest], None]) -> None:
    if not socket.canReadLine():
        return
    try:
        request = OpenRequest.decoded(bytes(socket.readLine().data()))
    except (ValueError, TypeError, CheckpointError):
        return
    socket.write(_TAKEN)
    socket.flush()
    take(request)
