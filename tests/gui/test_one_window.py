"""Starting the program again hands the file to the window that is open."""

import shutil
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from explorer.core.resources import resource
from tests.screen import needs_screen, virtual_screen, wait_until

pytestmark = needs_screen
WINDOW = (sys.executable, "-m", "explorer")
ANY = "Checkpoint Explorer$"


@pytest.fixture
def screen():
    for name in ("first.pth", "second 模型.pth", "third.pth"):
        shutil.copy(resource("samples/epoch_2.pth"), name)
    with virtual_screen() as screen:
        yield screen


def test_a_second_file_becomes_a_tab_and_a_crash_blocks_nothing(screen):
    with screen.running(*WINDOW, "first.pth") as first:
        wait_until(lambda: screen.windows("^first.pth"))
        with screen.running(*WINDOW, "second 模型.pth") as second:
            assert second.wait(30) == 0
        wait_until(lambda: screen.windows("^second "))
        assert len(screen.windows(ANY)) == 1
        (socket,) = [
            path for path in Path(screen.environment["XDG_RUNTIME_DIR"]).iterdir() if path.is_socket()
        ]
        assert socket.stat().st_mode & 0o077 == 0
        first.kill()
    with screen.running(*WINDOW, "third.pth"):
        wait_until(lambda: screen.windows("^third.pth"))
        with screen.running(*WINDOW, "--diff", "first.pth", "third.pth") as later:
            assert later.wait(30) == 0
        wait_until(lambda: screen.windows("^first .* third"))
        with screen.running(*WINDOW, "--new-window", "first.pth"):
            wait_until(lambda: len(screen.windows(ANY)) == 2)


def test_files_opened_together_share_one_window(screen):
    with ExitStack() as stack:
        programs = [stack.enter_context(screen.running(*WINDOW, name)) for name in ("first.pth", "third.pth")]
        wait_until(lambda: [program.poll() for program in programs].count(0) == 1)
        assert len(wait_until(lambda: screen.windows(ANY))) == 1
