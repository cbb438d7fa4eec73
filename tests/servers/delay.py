"""A proxy on the loopback address that makes a server seem far away."""

import queue
import socket
import threading
import time
from contextlib import contextmanager, suppress

# A connection has at most 32 MiB on its way.
_PIECE_BYTES, _MOST_PIECES = 256 << 10, 128


@contextmanager
def delaying(port, round_trip, count):
    """Yields the port that leads to `port`. Bytes arrive late in both directions, at their full rate.

    `count` is given the size of everything that the server sends.
    """

    def accept():
        with suppress(OSError):
            while True:
                _start(_relay, listener.accept()[0], port, round_trip, count)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        _start(accept)
        try:
            yield listener.getsockname()[1]
        finally:
            listener.shutdown(socket.SHUT_RDWR)


def _start(function, *arguments):
    thread = threading.Thread(target=function, args=arguments, daemon=True)
    thread.start()
    return thread


def _relay(client, port, round_trip, count):
    time.sleep(round_trip)  # TCP's handshake
    with client, socket.create_connection(("127.0.0.1", port)) as server:
        threads = []
        for sender, receiver, counting in ((client, server, lambda size: None), (server, client, count)):
            receiver.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            on_the_way = queue.Queue(_MOST_PIECES)
            threads += [
                _start(_take, sender, on_the_way, round_trip / 2, counting),
                _start(_give, receiver, on_the_way),
            ]
        for thread in threads:
            thread.join()


def _take(sender, on_the_way, delay, count):
    with suppress(OSError):
        while data := sender.recv(_PIECE_BYTES):
            count(len(data))
            on_the_way.put((time.monotonic() + delay, data))
    on_the_way.put(None)


def _give(receiver, on_the_way):
    for due, data in iter(on_the_way.get, None):
        time.sleep(max(0, due - time.monotonic()))
        with suppress(OSError):
            receiver.sendall(data)
    with suppress(OSError):
        receiver.shutdown(socket.SHUT_WR)
