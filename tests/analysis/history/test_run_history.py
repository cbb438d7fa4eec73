"""What is known of a run, and what is read next."""

from pathlib import Path

import pytest

from explorer.analysis.history.listing import list_run
from explorer.analysis.history.run_history import RunHistory
from explorer.core.progress import Progress
from tests.analysis.runs import basicsr_run, read_the_rest


def list_again(run):
    run.update(list_run(Path.cwd(), Progress()))


def read_on(run):
    list_again(run)
    read_the_rest(run)


@pytest.fixture
def run():
    """It has been read to its end."""
    basicsr_run(100, 200, 300)
    run = RunHistory()
    run.wants_diagnosis = True
    read_on(run)
    return run


def test_reading_finds_the_latest_sound_checkpoint(run):
    assert run.latest_sound.step == 300


def test_another_listing_reads_nothing_again(run):
    list_again(run)
    assert run.next_reading() is None


def test_a_new_first_checkpoint_voids_the_drifts(run):
    basicsr_run(50)
    list_again(run)
    assert not run.movements


@pytest.mark.parametrize(("gone", "kept"), [(400, 500), (500, 400)])
def test_a_checkpoint_that_goes_before_it_is_read_is_left_out(run, gone, kept):
    basicsr_run(400, 500)
    list_again(run)
    Path(f"models/net_g_{gone}.pth").unlink()
    read_the_rest(run)
    assert [saved.step for saved in run.diagnosis.line] == [100, 200, 300, kept]
