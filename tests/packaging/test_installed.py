"""The product as users get it: outside the checkout, with neither framework, in a real window."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from tests.screen import needs_screen, virtual_screen, wait_until
from tests.support import PROJECT, Small, save_run, tagged, three_group_run, train

pytestmark = needs_screen


def run(*command, **how):
    return subprocess.run(
        list(map(str, command)), check=True, capture_output=True, text=True, timeout=600, **how
    ).stdout


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    return folder


@pytest.fixture(scope="module", params=["wheel", "git"])
def programs(request, environment, tmp_path_factory):
    tmp_path = tmp_path_factory.mktemp("built")
    pip = (sys.executable, "-m", "pip")
    if request.param == "wheel":
        run(*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path / "dist", PROJECT)
    source = next(tmp_path.glob("dist/*.whl"), f"git+{PROJECT.as_uri()}")
    pip = (*pip, "--python", environment / "bin" / "python")
    run(*pip, "uninstall", "--yes", "checkpoint-explorer")
    run(*pip, "install", "--no-compile", source)
    assert not {"torch", "paddlepaddle"} & set(run(*pip, "list").split())
    return environment / "bin"


@pytest.fixture
def gpu_checkpoint():
    with tagged("cuda:0"):
        torch.save({"model": torch.nn.DataParallel(Small()).state_dict()}, "gpu.pth")


def slow_in_the_window(programs):
    with virtual_screen() as screen, screen.running(programs / "checkpoint-explorer", "groups.pth"):
        screen.press("^groups.pth", "ctrl+2", "Right", "Right", "Right", "0", "period", "1", "ctrl+s")
        screen.press("^Save as", "Return")
        wait_until(Path("groups_edited.pth").exists)


def slow_by_command(programs):
    run(programs / "ckpt", "edit", "groups.pth", "-o", "groups_edited.pth", "--lr-mult", "backbone=0.1")


@pytest.mark.parametrize("slow", [slow_in_the_window, slow_by_command])
def test_a_slowed_backbone_stays_slow_through_a_resume(programs, slow):
    model, optimizer = three_group_run()
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 3, 0.5)
    train(model, optimizer, 2, scheduler)
    save_run("groups.pth", model, optimizer, scheduler)
    slow(programs)

    edited = torch.load("groups_edited.pth")
    optimizer.load_state_dict(edited["optimizer"])
    scheduler.load_state_dict(edited["scheduler"])
    train(model, optimizer, 2, scheduler)
    assert scheduler.get_last_lr() == pytest.approx([0.005, 0.05, 0.5])
    save_run("resumed.pth", model, optimizer, scheduler)
    reopened = json.loads(run(programs / "ckpt", "info", "resumed.pth", "--json"))
    assert [group["lr_mult"] for group in reopened["optimizers"][0]["groups"]] == [0.1, 1, 10]


def test_the_window_exports_weights_that_load_on_a_cpu(programs, gpu_checkpoint):
    with virtual_screen() as screen, screen.running(programs / "checkpoint-explorer", "gpu.pth"):
        screen.press("^gpu.pth", "ctrl+e")
        screen.press("^Export gpu", "shift", "shift", "Return")
        wait_until(Path("gpu_weights.pth").exists)
    Small().load_state_dict(torch.load("gpu_weights.pth"), strict=True)


def test_verify_says_that_it_had_no_framework(programs, gpu_checkpoint):
    printed = run(programs / "ckpt", "export", "gpu.pth", "-o", "cpu.pth", "--verify")
    assert "Not loaded with the framework" in printed


def test_the_samples_are_installed(programs):
    script = "from explorer.core.resources import resource; print(resource('samples/epoch_2.pth'))"
    sample = run(programs / "python", "-c", script).strip()
    assert Path(sample).is_relative_to(programs.parent)
    assert "SGD" in run(programs / "ckpt", "info", sample)


def test_with_no_display_the_first_run_does_the_job_in_the_terminal():
    bare = {
        name: value
        for name, value in os.environ.items()
        if name not in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
    }
    printed = run(sys.executable, PROJECT / "packaging/scripts/first_run.py", env=bare)
    assert all(
        words in printed
        for words in ("no display", "classifier.weight", "Will it hold? Yes", "Wrote weights.safetensors")
    )
