"""A real X screen, for tests that start the window as a program."""

import os
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager

import pytest

needs_screen = pytest.mark.skipif(
    not (shutil.which("Xvfb") and shutil.which("xdotool")), reason="needs Xvfb and xdotool"
)


def wait_until(condition):
    end = time.monotonic() + 30
    while not (found := condition()):
        assert time.monotonic() < end, "timed out"
        time.sleep(0.05)
    return found


class Screen:
    def __init__(self, environment):
        self.environment = environment

    def xdotool(self, *words):
        command = ["xdotool", *map(str, words)]
        return subprocess.run(command, env=self.environment, capture_output=True, text=True).stdout

    def windows(self, title):
        return self.xdotool("search", "--onlyvisible", "--name", title).split()

    def press(self, title, *keys):
        window = wait_until(lambda: self.windows(title))[0]
        self.xdotool("windowfocus", "--sync", window, "sleep", 0.5, "key", "--delay", 150, *keys)

    @contextmanager
    def running(self, *command):
        with subprocess.Popen(command, env=self.environment, stderr=subprocess.PIPE, text=True) as program:
            try:
                yield program
            finally:
                program.terminate()
            assert "Traceback" not in program.stderr.read()


@contextmanager
def virtual_screen():
    command = ["Xvfb", "-displayfd", "1", "-noreset", "-screen", "0", "1280x720x24"]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server,
        tempfile.TemporaryDirectory() as home,
    ):
        settings = {"DISPLAY": f":{server.stdout.readline().strip()}", "QT_QPA_PLATFORM": "xcb"}
        try:
            yield Screen({**os.environ, **settings, "XDG_CONFIG_HOME": home, "XDG_RUNTIME_DIR": home})
        finally:
            server.terminate()
