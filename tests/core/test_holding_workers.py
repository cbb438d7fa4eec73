"""The window can make workers wait at their checks."""

from concurrent.futures import ThreadPoolExecutor, wait

from explorer.core import progress


def test_a_held_worker_waits_for_its_release_and_the_main_thread_does_not(monkeypatch):
    monkeypatch.setattr(progress, "_LONGEST_HOLD_SECONDS", 60)
    job = progress.Progress()

    def work():
        with progress.watched_by(job):
            return list(progress.checking("ab"))

    with ThreadPoolExecutor(1) as pool:
        progress.hold_workers()
        try:
            held = pool.submit(work)
            assert work() == ["a", "b"]
            assert not wait([held], 0.05).done
        finally:
            progress.release_workers()
        assert held.result(10) == ["a", "b"]


def test_a_hold_that_is_never_released_ends_by_itself():
    with ThreadPoolExecutor(1) as pool:
        progress.hold_workers()
        assert wait([pool.submit(progress.Progress().check)], 10).done
