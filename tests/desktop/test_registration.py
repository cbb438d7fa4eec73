"""Registering for one user, judged by the desktop's own tools."""

import os
import shutil
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import pytest
import torch
from click.testing import CliRunner

from explorer import CheckpointError
from explorer.cli.register import register
from explorer.core.resources import resource
from explorer.desktop import registration

pytestmark = pytest.mark.skipif(
    not all(map(shutil.which, ("gio", "update-mime-database", "update-desktop-database"))),
    reason="needs a freedesktop.org desktop's tools",
)


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """A user with no settings, on a system that has the standard MIME types and no applications."""
    standard = tmp_path / "system"
    standard.mkdir()
    (standard / "mime").symlink_to("/usr/share/mime")
    monkeypatch.setenv("XDG_DATA_DIRS", str(standard))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "settings"))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    return tmp_path / "data"


def output(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True, timeout=30).stdout


def mime_type(name):
    return output("gio", "info", "--attributes", "standard::content-type", name).split()[-1]


def test_checkpoints_become_ours():
    weights = {"w": torch.ones(2)}
    for name in ("a.pth", "b.pt", "C.CKPT", "d.pth.tar", "pytorch_model.bin"):
        torch.save(weights, name)
    for protocol in (2, 4):
        torch.save(
            weights, f"old{protocol}.pth", _use_new_zipfile_serialization=False, pickle_protocol=protocol
        )
    ours = dict.fromkeys((path.name for path in Path().glob("*.*")), "application/x-pytorch")
    for suffix in (".pdparams", ".pdopt"):
        ours[shutil.copy(resource(f"samples/epoch_2{suffix}"), f"e{suffix}")] = "application/x-paddle"
    Path("f.safetensors").write_bytes(b"\x02" + bytes(7) + b"{}")
    ours["f.safetensors"] = "application/x-safetensors"
    registration.register()
    assert {name: mime_type(name) for name in ours} == ours


def test_other_files_keep_their_types():
    Path("site.pth").write_text("import os; os.getcwd()\n/some/folder\n")
    Path("firmware.bin").write_bytes(bytes(range(256)))
    for name, member in (("photos.zip", "cat.jpg"), ("results.zip", "run/data.pkl")):
        with zipfile.ZipFile(name, "w") as archive:
            archive.writestr(member, "x")
    before = {name: mime_type(name) for name in ("site.pth", "firmware.bin", "photos.zip", "results.zip")}
    registration.register()
    assert {name: mime_type(name) for name in before} == before


@pytest.fixture(params=["plain", "my 模型", '100% "$odd" `back\\slash` it\'s'])
def program(request, monkeypatch):
    """A registered program that writes its arguments to the file `given`."""
    path = Path(request.param, "checkpoint-explorer").absolute()
    path.parent.mkdir()
    path.write_text('#!/bin/sh\nprintf "%s\\n" "$@" > given.tmp && mv given.tmp given\n')
    path.chmod(0o755)
    monkeypatch.setattr(sys, "frozen", True, raising=False)
    monkeypatch.setattr(sys, "executable", str(path.with_name("ckpt")))
    registration.register()
    return path


def test_the_desktop_entry_is_valid_wherever_the_program_is(program, home):
    assert output("desktop-file-validate", home / "applications/checkpoint-explorer.desktop") == ""


def test_a_double_click_hands_the_file_to_the_program_wherever_both_are(program):
    file = shutil.copy(resource("samples/epoch_2.pth"), program.with_name("第 2 轮.pth"))
    output("gio", "open", file)
    deadline = time.monotonic() + 4
    while not Path("given").exists() and time.monotonic() < deadline:
        time.sleep(0.02)
    assert Path("given").read_text() == f"{file}\n"


def command(*arguments):
    return CliRunner().invoke(register, arguments).output


def test_undoing_what_was_never_registered_says_so_and_writes_nothing(home):
    assert "were not registered" in command("--undo")
    assert not home.exists()
    assert not registration.is_registered()


def test_the_command_registers_this_installation(home):
    assert ".pdparams" in command()
    assert registration.is_registered()
    entry = (home / "applications/checkpoint-explorer.desktop").read_text()
    assert f"TryExec={Path(sys.prefix).resolve()}/bin/checkpoint-explorer\n" in entry


def test_undoing_leaves_no_trace(home):
    file = shutil.copy(resource("samples/epoch_2.pdparams"), "a.pdparams")
    before = mime_type(file)
    command()
    assert "no longer" in command("--undo")
    assert not registration.is_registered()
    assert mime_type(file) == before
    left = [path for path in home.rglob("*") if path.is_file()]
    assert [path for path in left if b"paddle" in path.read_bytes() or "explorer" in path.name] == []


def test_a_default_that_the_user_chose_stays(home, tmp_path):
    (home / "applications").mkdir(parents=True)
    (home / "applications/other.desktop").write_text(
        "[Desktop Entry]\nType=Application\nName=O\nExec=true %f\n"
    )
    (tmp_path / "settings").mkdir()
    output("gio", "mime", "application/x-pytorch", "other.desktop")
    registration.register()
    assert output("gio", "mime", "application/x-pytorch").splitlines()[0].endswith("other.desktop")
    assert (
        output("gio", "mime", "application/x-paddle").splitlines()[0].endswith("checkpoint-explorer.desktop")
    )


def test_a_system_without_indexers_is_told_what_to_install(home, monkeypatch):
    monkeypatch.setenv("PATH", os.devnull)
    with pytest.raises(CheckpointError, match="Install shared-mime-info and desktop-file-utils"):
        registration.register()
    assert not home.exists()


def test_macos_is_told_to_move_the_app(home, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(CheckpointError, match=r"Explorer\.app"):
        patch.setattr(sys, "platform", "darwin")
        registration.register()
    assert not home.exists()


def test_a_folder_that_cannot_be_made_is_refused_with_its_cause(home):
    home.write_text("a file in the folder's place")
    with pytest.raises(CheckpointError, match="Not a directory"):
        registration.register()
