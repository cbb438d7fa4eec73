from concurrent.futures import Future

from explorer.core.progress import Progress
from explorer.gui.tasks import background


def test_work_that_waits_for_a_load_holds_up_no_other_work(user):
    load, finished = Future(), []
    try:
        for _ in range(40):
            background.run(user.window, load.result, Progress(), finished.append, after=load)
        background.run(user.window, lambda: "other", Progress(), finished.append)
        user.wait(lambda: finished)
        assert [one.result() for one in finished] == ["other"]
    finally:
        load.set_result("loaded")
    user.wait(lambda: len(finished) == 41)
