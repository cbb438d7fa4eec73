"""The checkpoints of Paddle's trainers open in the window as one."""

import paddle.distributed as dist
import pytest

from tests.gui.actions import drop
from tests.paddle_runs import detection_set, nlp_folder, trained


@pytest.mark.parametrize(
    ("save", "path", "fact"),
    [
        (lambda: nlp_folder("run", "unified"), "run", "PaddleNLP"),
        (lambda: detection_set("run/1"), "run/1.pdparams", "PaddleDetection"),
        (lambda: detection_set("run/1"), "run", "raw and averaged"),
        (lambda: dist.save_state_dict(trained()[0].state_dict(), "run"), "run", "Paddle distributed"),
    ],
    ids=["PaddleNLP", "a set's file", "a set's folder", "distributed"],
)
def test_a_dropped_checkpoint_opens_whole(user, save, path, fact):
    save()
    drop(user, path)
    user.wait(lambda: user.window.tab and user.window.tab.ready)
    assert fact in user.window.tab.header.facts.text()
