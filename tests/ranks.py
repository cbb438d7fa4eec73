"""Runs a script as several CPU ranks that meet over loopback."""

import os
import socket
import subprocess
import sys
from contextlib import ExitStack

_TIMEOUT_SECONDS = 600


def run_ranks(script, count, *arguments, **variables):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    shared = {
        **os.environ,
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(port),
        "WORLD_SIZE": str(count),
        "LOCAL_WORLD_SIZE": str(count),
        "GLOO_SOCKET_IFNAME": "lo",
        "OMP_NUM_THREADS": "1",
        **variables,
    }
    command = [sys.executable, str(script), *map(str, arguments)]
    with ExitStack() as running:
        ranks = []
        for rank in map(str, range(count)):
            process = subprocess.Popen(command, env={**shared, "RANK": rank, "LOCAL_RANK": rank})
            ranks.append(running.enter_context(process))
            # If one rank fails, the others would wait for it for ever.
            running.callback(process.kill)
        for process in ranks:
            assert process.wait(_TIMEOUT_SECONDS) == 0
