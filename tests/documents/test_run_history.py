"""What is known of a run, and what is read next."""

from pathlib import Path

import pytest

from explorer.analysis.history.listing import list_run
from explorer.core.progress import Progress
from explorer.documents.run_history import RunHistory
from tests.analysis.runs import basicsr_run


def list_again(run):
    run.update(list_run(Path.cwd(), Progress()))


@pytest.fixture
def run():
    """It has been read to its end."""
    basicsr_run(100, 200, 300)
    run = RunHistory()
    list_again(run)
    while reading := run.next_reading():
        reading(Progress())
    return run


def test_reading_finds_the_latest_sound_checkpoint(run):
    assert run.latest_sound.step == 300


def test_another_listing_reads_nothing_again(run):
    list_again(run)
    assert run.next_reading() is None


def test_a_new_first_checkpoint_voids_the_drifts(run):
    basicsr_run(50)
    list_again(run)
    assert not run.has_drifts
