"""The product as users get it: outside the checkout, with neither framework, in a real window."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch

from tests.support import PROJECT, Small, save_run, tagged, three_group_run, train

pytestmark = pytest.mark.skipif(
    not (shutil.which("Xvfb") and shutil.which("xdotool")), reason="needs Xvfb and xdotool"
)


def run(*command, **how):
    return subprocess.run(
        list(map(str, command)), check=True, capture_output=True, text=True, timeout=600, **how
    ).stdout


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    return folder


@pytest.fixture(params=["wheel", "git"])
def programs(request, environment, tmp_path):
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
def screen(tmp_path):
    with subprocess.Popen(
        ["Xvfb", "-displayfd", "1", "-screen", "0", "1280x720x24"],
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
    ) as server:
        settings = {
            "DISPLAY": f":{server.stdout.readline().strip()}",
            "XDG_CONFIG_HOME": str(tmp_path / "settings"),
        }
        yield {**os.environ, **settings, "QT_QPA_PLATFORM": "xcb"}
        server.terminate()


def test_the_installed_window_edits_a_multiplier_and_exports_for_cpu(programs, screen):
    model, optimizer = three_group_run()
    train(model, optimizer)
    save_run("groups.pth", model, optimizer)
    with tagged("cuda:0"):
        torch.save({"model": torch.nn.DataParallel(Small()).state_dict()}, "gpu.pth")

    def in_window(title, *keys):
        window = run("xdotool", "search", "--sync", "--onlyvisible", "--name", title, env=screen).split()[0]
        run(
            "xdotool", "windowfocus", "--sync", window, "sleep", 0.5, "key", "--delay", 120, *keys, env=screen
        )

    def wait_for(name):
        for _ in range(200):
            time.sleep(0 if Path(name).exists() else 0.1)

    def session(file, *steps):
        with subprocess.Popen(
            [programs / "checkpoint-explorer", file], env=screen, stderr=subprocess.PIPE, text=True
        ) as window:
            try:
                for step in steps:
                    step()
            finally:
                window.terminate()
            assert "Traceback" not in window.stderr.read()

    session(
        "groups.pth",
        lambda: in_window("^groups.pth", "ctrl+2", "Down", "Down", "Right", "Right", "Right", "5", "Return"),
        lambda: in_window("^groups.pth .* .* Checkpoint", "ctrl+s"),
        lambda: in_window("^Save as", "Return"),
        lambda: wait_for("groups_edited.pth"),
    )
    optimizer.load_state_dict(torch.load("groups_edited.pth")["optimizer"])
    assert [group["lr"] for group in optimizer.param_groups] == [0.1, 0.1, 0.5]
    session(
        "gpu.pth",
        lambda: in_window("^gpu.pth", "ctrl+e"),
        lambda: in_window("^Export gpu", "shift", "shift", "Return"),
        lambda: wait_for("gpu_weights.pth"),
    )
    Small().load_state_dict(torch.load("gpu_weights.pth"), strict=True)

    assert "Not loaded with the framework" in run(
        programs / "ckpt", "export", "gpu.pth", "-o", "cpu.pth", "--verify"
    )
    sample = run(
        programs / "python",
        "-c",
        "from explorer.core.resources import resource; print(resource('samples/epoch_2.pth'))",
    )
    assert Path(sample.strip()).is_relative_to(programs.parent) and "SGD" in run(
        programs / "ckpt", "info", sample.strip()
    )


def test_with_no_display_the_first_run_does_the_job_in_the_terminal():
    bare = {
        name: value
        for name, value in os.environ.items()
        if name not in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
    }
    printed = run(sys.executable, PROJECT / "scripts" / "first_run.py", env=bare)
    assert all(
        words in printed
        for words in ("no display", "classifier.weight", "Will it hold? Yes", "Wrote weights.safetensors")
    )
