"""Servers of the current folder that seem 30 ms away. They have a process of their own."""

import multiprocessing
import os
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest import mock

ROUND_TRIP = 0.03


@contextmanager
def far_servers():
    """Yields each scheme's URL, and a counter of the bytes sent. Commands get the settings that they need."""
    sent, (ours, theirs) = multiprocessing.Value("q"), multiprocessing.Pipe()
    process = multiprocessing.Process(target=_serve, args=(theirs, sent), daemon=True)
    process.start()
    theirs.close()
    ports, host_key = ours.recv()
    with (
        tempfile.TemporaryDirectory() as home,
        mock.patch.dict(os.environ, _settings(home, ports), clear=True),
    ):
        Path(home, ".ssh").mkdir()
        Path(home, ".ssh", "known_hosts").write_text(f"[127.0.0.1]:{ports['sftp']} {host_key}\n")
        urls = {
            "sftp": f"sftp://me:SECRET@127.0.0.1:{ports['sftp']}",
            "http": f"http://127.0.0.1:{ports['http']}",
            "s3": "s3:/",
        }
        yield urls, sent
    process.terminate()


def _settings(home, ports):
    """None of the user's own proxies or credentials."""
    return {
        **{name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ},
        "HOME": home,
        "FSSPEC_S3_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3']}",
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_EC2_METADATA_DISABLED": "true",
    }


def _serve(pipe, sent):
    from tests.servers.delay import delaying
    from tests.servers.sftp import serving_sftp
    from tests.servers.stores import S3
    from tests.servers.web import serving

    def count(size):
        with sent.get_lock():
            sent.value += size

    with ExitStack() as running:
        sftp, http, s3 = map(running.enter_context, (serving_sftp(), serving(), serving(S3)))
        near = {"sftp": sftp.port, "http": http.server_port, "s3": s3.server_port}
        far = {name: running.enter_context(delaying(port, ROUND_TRIP, count)) for name, port in near.items()}
        pipe.send((far, sftp.host_key))
        multiprocessing.parent_process().join()
