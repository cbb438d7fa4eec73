"""Keeps a test from reaching anything but the servers that this process has started.

A setting or a mock that no longer applies would otherwise send the test to a real host.
"""

import socket
from contextlib import contextmanager
from unittest import mock

_OWN_HOSTS = ("127.0.0.1", "localhost")


class Fence:
    def __init__(self):
        # A port stays ours after its server has stopped, so that a test can meet a closed one.
        self.own_ports = set()
        self.refused = []

    def check_host(self, host):
        if host not in _OWN_HOSTS:
            self._refuse(host)

    def check_address(self, address):
        if not (isinstance(address, tuple) and address[0] in _OWN_HOSTS and address[1] in self.own_ports):
            self._refuse(address)

    def _refuse(self, target):
        self.refused.append(target)
        raise RuntimeError(f"A test tried to reach {target}, which is not one of its servers.")

    @contextmanager
    def raised(self):
        """Fails on leaving if anything was refused, since the product turns every error into its own."""
        listen, connect, connect_ex = socket.socket.listen, socket.socket.connect, socket.socket.connect_ex
        look_up = socket.getaddrinfo

        def noting_listen(listener, *backlog):
            listen(listener, *backlog)
            if listener.family == socket.AF_INET:
                self.own_ports.add(listener.getsockname()[1])

        def checked(connecting):
            def checked_connect(client, address):
                self.check_address(address)
                return connecting(client, address)

            return checked_connect

        def checked_look_up(host, *arguments, **options):
            # With this flag the call only parses an address, which is how asyncssh reads known_hosts.
            if not options.get("flags", 0) & socket.AI_NUMERICHOST:
                self.check_host(host)
            return look_up(host, *arguments, **options)

        self.refused = []
        methods = {"listen": noting_listen, "connect": checked(connect), "connect_ex": checked(connect_ex)}
        with mock.patch.multiple(socket.socket, **methods), mock.patch("socket.getaddrinfo", checked_look_up):
            yield
        assert self.refused == [], f"Tried to reach {self.refused}"
