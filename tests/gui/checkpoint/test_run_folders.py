"""Checkpoints that are gathered from the files of several ranks."""

from pathlib import Path

import pytest
from PySide6.QtWidgets import QDialog, QLabel, QPushButton

import explorer
from explorer.documents.outline import outline
from explorer.documents.rows import descendants
from explorer.gui.checkpoint.tab import CheckpointTab
from explorer.gui.tasks import watcher
from tests.analysis.runs import trainer_run, write_trainer_state
from tests.formats.folders.deepspeed.saves import (
    inner_optimizer,
    optimizer_file,
    rank_optimizers,
    rewrite,
    small_run,
)
from tests.gui.actions import compared, drop, select
from tests.gui.checkpoint.editing import on_optimizer_page


def set_rate(save, rank, lr):
    rewrite(
        save / optimizer_file(rank), lambda saved: inner_optimizer(saved)["param_groups"][0].update(lr=lr)
    )


def answer_of(user, tab):
    user.pick("View", "Health")
    user.wait(tab.health.resume.isVisible)
    return tab.health.resume.text()


@pytest.mark.parametrize("path", ["run", "run/latest", "run/global_step2"])
def test_a_dropped_save_opens_as_one_checkpoint(user, path):
    small_run()
    drop(user, path)
    user.wait(lambda: user.window.tab and user.window.tab.ready)
    assert "ZeRO-2 of 3 ranks" in user.window.tab.header.facts.text()


def test_a_run_of_several_saves_opens_as_its_history(user):
    small_run()
    small_run(steps=3)
    drop(user, "run")
    user.wait(lambda: user.window.tab)
    assert not isinstance(user.window.tab, CheckpointTab)


def test_a_tab_of_latest_is_named_for_its_run(user):
    small_run()
    assert user.open("run/latest").name == "run/latest"


@pytest.mark.parametrize("path", ["run", "run/latest", "run/global_step2"])
def test_the_history_of_a_save_is_that_of_its_run(user, path):
    small_run()
    user.open(path).show_history()
    user.wait(lambda: user.window.tabs.count() == 2)
    assert user.window.tab.folder == Path("run").absolute()


def test_a_saved_rate_reaches_every_rank_and_the_tab_goes_on_there(user):
    small_run()
    tab = on_optimizer_page(user, "run/latest")
    user.type_into(tab.optimizer.bases.lr_now, "0.5")
    user.choose_file("out")
    user.pick("File", "Save As")
    user.finish_jobs()
    user.wait(lambda: tab.path == Path("out").absolute())
    assert [one["param_groups"][0]["lr"] for one in rank_optimizers("out")] == [0.5] * 3


def test_a_rate_that_the_config_would_overrule_is_refused_at_once(user):
    config = {"scheduler": {"type": "WarmupLR", "params": {"warmup_max_lr": 0.1}}}
    small_run(scheduler=None, lr_scheduler={"last_batch_iteration": 1}, config=config)
    tab = on_optimizer_page(user, "run")
    user.type_into(tab.optimizer.bases.lr_now, "0.5")
    assert "config" in tab.optimizer.banner.message.text()
    assert not tab.modified


def test_ranks_that_disagree_are_named_at_the_top_and_on_the_value(user):
    set_rate(small_run(), 1, 7.0)
    tab = user.open("run")
    (disagreement,) = tab.document.checkpoint.disagreements
    assert disagreement.reason in tab.banner.message.text()
    assert disagreement.reason in select(user, tab, disagreement.name).facts.text()
    assert tab.tensors.tree.badges(tab.tensors.tree.current()) == [("ranks disagree", "error")]


def test_health_says_that_a_whole_save_will_resume(user):
    small_run()
    assert answer_of(user, user.open("run")).startswith("Will it resume? Yes.")


def test_health_says_that_ranks_which_disagree_will_not_resume(user):
    set_rate(small_run(), 1, 7.0)
    assert answer_of(user, user.open("run")).startswith("Will it resume? No.")


def test_a_save_that_cannot_be_put_together_is_said_not_to_resume(user):
    (small_run(stage=3) / optimizer_file(1)).unlink()
    drop(user, "run")
    user.wait(
        lambda: user.window.tab and "A run cannot resume from it." in user.window.tab.banner.message.text()
    )
    assert optimizer_file(1) in user.window.tab.banner.message.text()


def test_a_save_that_lacks_a_rank_offers_what_is_whole(user):
    (small_run() / optimizer_file(1)).unlink()
    tab = user.open("run")
    assert optimizer_file(1) in tab.banner.message.text()
    assert [one.text() for one in tab.banner.findChildren(QPushButton)] == ["Export what is whole…"]


def test_the_devices_of_ranks_are_no_warning(user):
    small_run()
    assert "cuda" not in " ".join(one.text() for one in user.open("run").header.findChildren(QLabel))


def test_a_change_of_any_ranks_file_offers_a_reload(user, monkeypatch):
    monkeypatch.setattr(watcher, "POLL_MILLISECONDS", 20)
    save = small_run()
    tab = user.open("run")
    set_rate(save, 2, 7.0)
    user.wait(lambda: f"{optimizer_file(2)} has been" in tab.banner.message.text())
    user.press(tab.banner, "Reload")
    assert tab.document.checkpoint.disagreements


def test_two_folders_can_be_chosen_for_a_comparison(user):
    def choose(dialog):
        for box, run in zip(dialog.boxes, ("a", "b"), strict=True):
            user.choose_file(f"{run}/latest")
            dialog.choose_folder(box)
        user.press(dialog, "Compare")

    small_run("a")
    small_run("b", ranks=2)
    user.in_next_dialog(choose, QDialog)
    user.window.tabs.choose_comparison()
    user.wait(lambda: user.window.tab)
    assert "model" in user.cells(compared(user).lists.tree, 0)[0]


def test_the_rows_of_a_long_log_are_made_when_it_is_opened():
    last = trainer_run(2)
    write_trainer_state(last, 2, [{"step": 2, "loss": 0.5}] * 300)
    with explorer.open(last) as checkpoint:
        log = next(one for one in descendants(outline(checkpoint, []).roots) if one.name == "log_history")
    assert (log.children, log.detail) == ([], "300 items")
    assert len(log.below()) == 300
