"""What is in an output's way is replaced when the user says so, and only then."""

import threading
from pathlib import Path

import pytest
import torch

from tests.gui.exporting import export_dialog
from tests.support import Small


@pytest.fixture
def weights(user):
    made = Small().state_dict()
    torch.save(made, "in.pth")
    user.open("in.pth")
    return made


def apply_to(user, dialog, source):
    """The outputs go beside the source."""
    user.choose_file(source)
    user.pick("Apply", menu=dialog.recipe.menu())


def test_a_file_that_came_while_the_job_waited_is_replaced_by_a_button(user, weights):
    go = threading.Event()
    user.window.jobs.queue.submit("earlier", lambda progress: go.wait(20))
    dialog = export_dialog(user)
    user.wait(dialog.export_button.isEnabled)
    user.press(dialog, "Export")
    user.wait(user.window.jobs.rows)
    Path("in_weights.pth").write_text("another's")
    go.set()
    assert user.finish_jobs() == ["Failed"]
    assert Path("in_weights.pth").read_text() == "another's"
    user.press(user.window.jobs, "Replace")
    assert user.finish_jobs()[0].startswith("Done")
    assert list(torch.load("in_weights.pth")) == list(weights)


def test_a_batch_asks_before_it_removes_old_shards(user, ckpt, weights):
    ckpt("export", "in.pth", "-o", "in.safetensors", "--weights-only", "--max-shard-size", "100")
    asked = user.answer("Replace")
    apply_to(user, export_dialog(user, "safetensors"), "in.pth")
    assert user.finish_jobs()[0].startswith("Done")
    assert "in.safetensors.index.json" in asked[0]
    assert [path.name for path in Path().glob("*.safetensors*")] == ["in.safetensors"]


def test_the_question_of_one_file_in_a_batch_is_answered_in_its_job(user, weights):
    torch.save({"model": Small().state_dict(), "ema": weights}, "two.pth")
    apply_to(user, export_dialog(user, "safetensors"), "two.pth")
    user.press(user.window.jobs, "ema")
    assert user.finish_jobs()[0].startswith("Done")
