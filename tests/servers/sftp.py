"""An SFTP server on the loopback address that serves the current folder."""

import asyncio
import threading
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import asyncssh


@contextmanager
def serving_sftp():
    """The user "me" gets in with `user_key` or the password SECRET. A name in `freezes` hangs once."""
    root, loop = bytes(Path.cwd()), asyncio.new_event_loop()
    host_key, other_host_key, user_key = map(
        asyncssh.generate_private_key, ("ecdsa-sha2-nistp256", "ssh-ed25519", "ssh-ed25519")
    )
    server = SimpleNamespace(
        host_key=host_key.export_public_key().decode().strip(),
        user_key=user_key.export_private_key(),
        connections=[],
        passwords=[],
        freezes=[],
        forbidden=[],
        frozen=threading.Event(),
    )

    class Logins(asyncssh.SSHServer):
        def connection_made(self, connection):
            server.connections.append(connection)

        def password_auth_supported(self):
            return True

        def validate_password(self, user, password):
            server.passwords.append(password)
            return (user, password) == ("me", "SECRET")

        def public_key_auth_supported(self):
            return True

        def validate_public_key(self, user, key):
            return user == "me" and key.public_data == user_key.public_data

        def connection_requested(self, host, port, *origin):
            return (host, port) == ("127.0.0.1", server.port)

    class Files(asyncssh.SFTPServer):
        def __init__(self, channel):
            super().__init__(channel, chroot=root)

        async def open(self, path, flags, attributes):
            if path.decode() in server.freezes:
                server.freezes.remove(path.decode())
                server.frozen.set()
                await self.connection.wait_closed()
            return super().open(path, flags, attributes)

        def stat(self, path):
            if path.decode() in server.forbidden:
                raise PermissionError(13, "Permission denied")
            return super().stat(path)

    async def listen():
        return await asyncssh.create_server(
            Logins, "127.0.0.1", 0, server_host_keys=[other_host_key, host_key], sftp_factory=Files
        )

    async def hang_up():
        for connection in server.connections:
            connection.close()
            await connection.wait_closed()

    def run(coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, loop).result()

    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    listener = run(listen())
    server.port, server.hang_up = listener.get_port(), lambda: run(hang_up())
    server.url = f"sftp://me:SECRET@127.0.0.1:{server.port}"
    try:
        yield server
    finally:
        loop.call_soon_threadsafe(listener.close)
        server.hang_up()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
