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


@pytest.fixture
def first(screen):
    """The program that has the window."""
    with screen.running(*WINDOW, "first.pth") as program:
        wait_until(lambda: screen.windows("^first.pth"))
        yield program


def hand_over(screen, *arguments):
    with screen.running(*WINDOW, *arguments) as later:
        assert later.wait(30) == 0


def test_a_second_file_becomes_a_tab(screen, first):
    hand_over(screen, "second 模型.pth")
    wait_until(lambda: screen.windows("^second "))
    assert len(screen.windows(ANY)) == 1


def test_only_the_user_can_reach_the_window(screen, first):
    folder = Path(screen.environment["XDG_RUNTIME_DIR"])
    (socket,) = wait_until(lambda: [path for path in folder.iterdir() if path.is_socket()])
    assert socket.stat().st_mode & 0o077 == 0


def test_after_a_crash_the_next_window_takes_what_is_handed_over(screen, first):
    hand_over(screen, "second 模型.pth")
    first.kill()
    first.wait(30)
    with screen.running(*WINDOW, "third.pth"):
        wait_until(lambda: screen.windows("^third.pth"))
        hand_over(screen, "--diff", "first.pth", "third.pth")
        wait_until(lambda: screen.windows("^first .* third"))


def test_a_new_window_can_be_asked_for(screen, first):
    with screen.running(*WINDOW, "--new-window", "first.pth"):
        wait_until(lambda: len(screen.windows(ANY)) == 2)


def test_files_opened_together_share_one_window(screen):
    with ExitStack() as stack:
        programs = [stack.enter_context(screen.running(*WINDOW, name)) for name in ("first.pth", "third.pth")]
        wait_until(lambda: [program.poll() for program in programs].count(0) == 1)
        assert len(wait_until(lambda: screen.windows(ANY))) == 1
