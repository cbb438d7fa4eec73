"""A web server on the loopback address that serves the current folder, and goes wrong when told to."""

import os
import socket
import struct
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from mimetypes import guess_type
from pathlib import Path
from unittest import mock
from urllib.parse import unquote, urlsplit


class Files(BaseHTTPRequestHandler):
    """A fault is a status, a status with headers, headers to change in a good answer, or a name below."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        server = self.server
        server.requests.append((self.path, self.headers.get("Authorization")))
        self.name = unquote(urlsplit(self.path).path).lstrip("/")
        self.fault = server.faults.pop(0) if server.faults else server.rule(self.name)
        match self.fault:
            case "stall":
                server.stopped.wait(10)
            case "reset":
                self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                self.connection.close()
                self.close_connection = True
            case int(status):
                self.answer(status)
            case (status, headers):
                self.answer(status, headers)
            case _:
                self.route()

    def route(self):
        self.send_file(Path(self.name))

    def send_file(self, path):
        if not path.is_file():
            self.answer(404)
            return
        with path.open("rb") as file:
            status = os.fstat(file.fileno())
            size, headers = status.st_size, {"ETag": f'"{status.st_mtime_ns}"'}
            if self.command == "HEAD":
                self.answer(200, headers, range(size))
                return
            if self.fault == "no ranges" or "Range" not in self.headers:
                self.answer(200, {**headers, "Content-Type": guess_type(path)[0]}, file.read())
                return
            start, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
            if start >= size:
                self.answer(416, {"Content-Range": f"bytes */{size}"})
                return
            if self.fault == "short":
                last = (start + last) // 2
            if self.fault == "from an earlier byte":
                start -= start % 4096
            file.seek(start)
            data = file.read(last + 1 - start)
        self.server.sent += len(data)
        headers["Content-Range"] = f"bytes {start}-{start + len(data) - 1}/{size}"
        if self.fault == "weak tag":
            headers["ETag"] = "W/" + headers["ETag"]
        self.answer(206, headers | (self.fault if isinstance(self.fault, dict) else {}), data)

    def answer(self, status, headers=None, data=b""):
        self.send_response(status)
        for name, value in {**(headers or {}), "Content-Length": len(data)}.items():
            if value is not None:
                self.send_header(name, str(value))
        self.end_headers()
        if self.command == "HEAD":
            return
        match self.fault:
            case "break" | "no body":
                self.wfile.write(data[: len(data) // 2 if self.fault == "break" else 0])
                self.close_connection = True
            case "trickle":
                for byte in data:
                    self.wfile.write(bytes([byte]))
                    self.server.stopped.wait(0.02)
            case _:
                self.wfile.write(data)

    def log_message(self, *arguments):
        pass


@contextmanager
def serving(handler=Files, port=0):
    """`faults` says how the next requests go wrong. After those, `rule` gives a fault for a file's name."""
    with ThreadingHTTPServer(("127.0.0.1", port), handler) as server:
        server.url, server.sent, server.requests = f"http://127.0.0.1:{server.server_port}", 0, []
        server.faults, server.rule = [], lambda name: None
        server.stopped, server.block_on_close = threading.Event(), False
        server.handle_error = lambda *arguments: None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            with mock.patch.dict(os.environ, no_proxy="127.0.0.1"):
                yield server
        finally:
            server.stopped.set()
            server.shutdown()
