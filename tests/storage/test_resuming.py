"""Whether a folder on a web server will resume. Such a folder cannot be listed."""

import explorer
from tests.analysis.runs import accelerate_run, trainer_run


def test_what_cannot_be_listed_is_not_called_missing(server):
    found = explorer.check(f"{server.url}/{trainer_run(2, processes=2).as_posix()}/")
    assert (found.findings, found.resume["answer"]) == ([], "unknown")


def test_accelerates_random_states_are_asked_for(server):
    found = explorer.check(f"{server.url}/{accelerate_run(2).as_posix()}/")
    assert found.findings == []


def test_a_missing_scheduler_is_found(server):
    last = trainer_run(2)
    (last / "scheduler.pt").unlink()
    assert explorer.check(f"{server.url}/{last.as_posix()}/").resume["answer"] == "no"


def test_a_file_that_cannot_be_listed_is_no_difference(server):
    last = trainer_run(2)
    (last / "notes.txt").write_text("a note")
    assert explorer.diff(f"{server.url}/{last.as_posix()}/", last)["values"] == []
