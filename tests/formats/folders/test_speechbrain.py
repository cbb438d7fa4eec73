"""SpeechBrain's folders, in which a .ckpt may be a torch file or plain text."""

from pathlib import Path

import pytest
import torch

import explorer
from tests.hugging_face import speechbrain

NEW_BOB = {"hyperparam_value": 0.1, "metric_values": [2.0], "current_patient": 0}


@pytest.mark.parametrize("named", ["CKPT+1", "CKPT+1/CKPT.yaml"])
def test_text_files_are_values_or_side_data(named):
    speechbrain("CKPT+1")
    with explorer.open(named) as opened:
        assert (opened["counter.ckpt/epoch"], opened["brain.ckpt/optimizer_step"]) == (1, 2)
        assert opened["CKPT.yaml/WER"] == 12.5
        assert [one.name for one in opened.beside_tree] == ["dataloader-TRAIN.ckpt"]


def test_a_whole_folder_has_no_errors():
    assert explorer.check(speechbrain("CKPT+1", NEW_BOB)).summary == "No errors."


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("CKPT.yaml", b""),
        ("CKPT.yaml", b"a: [1"),
        ("CKPT.yaml", b"\xff\x00\x01"),
        ("CKPT.yaml", b"- " * 3000),
        ("brain.ckpt", b"3"),
        ("counter.ckpt", b"three"),
        ("counter.ckpt", b""),
        ("optimizer.ckpt", b"PK"),
        ("optimizer.ckpt", bytes(100)),
        ("optimizer.ckpt", b"garbage"),
    ],
    ids=lambda value: str(value)[:14],
)
def test_a_damaged_file_is_an_error_by_its_name(name, content, ckpt):
    (speechbrain("CKPT+1") / name).write_bytes(content)
    assert name in ckpt("check", "CKPT+1", status=1).out


def test_a_folder_without_its_yaml_fails_its_check(ckpt):
    (speechbrain("CKPT+1") / "CKPT.yaml").unlink()
    assert "CKPT.yaml" in ckpt("check", "CKPT+1", status=1).out


def test_an_object_in_the_yaml_is_named_and_not_built():
    with (speechbrain("CKPT+1") / "CKPT.yaml").open("a") as meta:
        meta.write("loss: !!python/object/apply:os.mkdir [made]\n")
    with explorer.open("CKPT+1") as opened:
        assert "os.mkdir" in opened["CKPT.yaml/loss"]
    assert not Path("made").exists()


def test_counters_are_saved_as_speechbrain_spells_them():
    explorer.edit(speechbrain("CKPT+1"), "edited", set={"epoch": 7, "optimizer_step": 70})
    assert Path("edited/counter.ckpt").read_text() == "7"
    assert Path("edited/brain.ckpt").read_text() == "avg_train_loss: 0.0\noptimizer_step: 70\nstep: 0\n"


def test_a_new_rate_reaches_the_scheduler():
    explorer.edit(speechbrain("CKPT+1", NEW_BOB), "edited", lr_now=0.02)
    assert torch.load("edited/lr_annealing.ckpt")["hyperparam_value"] == 0.02


@pytest.mark.parametrize(
    ("scheduler", "edit", "advice"),
    [
        ({"losses": [], "n_steps": 2}, {"lr_now": 0.02}, "multiply lr_initial by 0.2"),
        ({"n_steps": 2}, {"lr_now": 0.02}, "update_learning_rate|stop calling"),
        (NEW_BOB, {"lr_mult": {1: 3}}, "every group the same lr"),
        (NEW_BOB, {"lr_now": 0}, "its own rate back"),
    ],
)
def test_a_rate_that_the_scheduler_would_overrule_is_refused(scheduler, edit, advice):
    with pytest.raises(explorer.WouldNotHold, match=advice):
        explorer.edit(speechbrain("CKPT+1", scheduler), "edited", **edit)


def test_without_a_saved_scheduler_the_verdict_is_open():
    report = explorer.edit(speechbrain("CKPT+1"), "edited", lr_now=0.02)
    assert [verdict.holds for verdict in report.plan.edited.verdicts] == ["depends"]


def test_the_optimizers_file_is_not_edited_without_its_scheduler():
    with pytest.raises(explorer.Refused, match="Give their folder"):
        explorer.edit(speechbrain("CKPT+1", NEW_BOB) / "optimizer.ckpt", "out.ckpt", lr_now=0.02)
