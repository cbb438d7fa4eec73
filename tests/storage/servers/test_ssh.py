"""SFTP: whom it trusts, what it takes from ~/.ssh/config, and connections that end."""

import base64
import hmac
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import asyncssh
import pytest
import torch

import explorer
from explorer.storage import retries
from tests.servers.sftp import serving_sftp
from tests.storage.shards import save_shards, values_of

OTHER_KEY = asyncssh.generate_private_key("ecdsa-sha2-nistp256").export_public_key().decode().strip()


@pytest.fixture
def settings(own_home):
    (own_home / ".ssh").mkdir()
    return own_home / ".ssh"


@pytest.fixture
def sftp(settings):
    save_shards("run", 1, count=10_000)
    for path in Path("run").iterdir():
        os.utime(path, (1e9, 1e9))
    with serving_sftp() as running:
        (settings / "known_hosts").write_text(f"[127.0.0.1]:{running.port} {running.host_key}\n")
        yield running


def test_a_file_is_read_over_one_connection(sftp, weights):
    explorer.export(f"{sftp.url}/model.pt", "out.pt")
    assert explorer.diff("out.pt", "model.pt").same
    assert len(sftp.connections) == 1


def write_known_hosts(settings, sftp, lines):
    host, salt = f"[127.0.0.1]:{sftp.port}", bytes(20)
    hashed = "|".join(
        base64.b64encode(one).decode() for one in (salt, hmac.digest(salt, host.encode(), "sha1"))
    )
    (settings / "known_hosts").write_text(lines.format(host=host, hashed=hashed, key=sftp.host_key))


@pytest.mark.parametrize(
    "lines",
    [
        "[127.0.0.?]:* {key}",
        "127.0.0.* {key}",
        "*,!other {key} a comment",
        "|1|{hashed} {key}",
        f"garbled\n@cert-authority * {OTHER_KEY}\n@revoked * {OTHER_KEY}\nother,{{host}} {{key}}",
    ],
    ids=["wildcards", "no port", "another negated", "hashed", "among other lines"],
)
def test_a_known_host_is_trusted(lines, sftp, settings):
    write_known_hosts(settings, sftp, lines)
    assert values_of(explorer.open(f"{sftp.url}/run")) == {1}


@pytest.mark.parametrize(
    "lines",
    ["", f"{{host}} {OTHER_KEY}", "*,!{host} {key}", "{host} {key}\n@revoked * {key}"],
    ids=["unknown", "changed", "negated", "revoked"],
)
def test_any_other_host_is_never_sent_the_password(lines, sftp, settings, ckpt):
    write_known_hosts(settings, sftp, lines)
    assert "not among your known hosts" in ckpt("info", f"{sftp.url}/run", status=2).err
    assert sftp.passwords == []


@pytest.mark.parametrize("file", ["none", "/dev/null"])
def test_no_setting_turns_the_check_of_host_keys_off(file, sftp, settings, ckpt):
    (settings / "config").write_text(f"StrictHostKeyChecking no\nUserKnownHostsFile {file}\n")
    assert "not among your known hosts" in ckpt("info", f"{sftp.url}/run", status=2).err


def write_config(settings, sftp, more=""):
    (settings / "my_key").write_bytes(sftp.user_key)
    (settings / "config").write_text(
        f"{more}\nHost *\n HostName 127.0.0.1\n Port {sftp.port}\n User me\n IdentityFile ~/.ssh/my_key\n"
    )


def test_the_config_gives_host_port_user_key_and_known_hosts(sftp, settings):
    (settings / "known_hosts").rename(settings / "lab_hosts")
    write_config(settings, sftp, "UserKnownHostsFile ~/.ssh/lab_hosts\nIdentityFile ~/.ssh/absent")
    assert values_of(explorer.open("sftp://localhost/run")) == {1}


def test_a_jump_host_is_gone_through(sftp, settings):
    write_config(settings, sftp, "Host localhost\n ProxyJump 127.0.0.1")
    assert values_of(explorer.open("sftp://localhost/run")) == {1}
    assert len(sftp.connections) == 2


@pytest.fixture
def refusal(sftp, ckpt):
    return ckpt("info", sftp.url.replace("SECRET", "WRONG") + "/run", status=2).err


def test_a_wrong_password_is_reported_but_not_shown(refusal):
    assert "accepts none of your keys or passwords" in refusal
    assert "WRONG" not in refusal


def test_a_wrong_password_is_tried_once(refusal, sftp):
    assert len(sftp.connections) == 1


def test_a_connection_that_was_closed_while_idle_is_made_again(sftp):
    checkpoint = explorer.open(f"{sftp.url}/run")
    sftp.hang_up()
    assert values_of(checkpoint) == {1}


def test_a_frozen_request_holds_up_no_other_and_can_be_cancelled(sftp):
    sftp.freezes, progress = ["/run/model.safetensors.index.json"], explorer.Progress()
    with ThreadPoolExecutor(1) as background:
        frozen = background.submit(explorer.open, f"{sftp.url}/run", progress=progress)
        sftp.frozen.wait(60)
        values = values_of(explorer.open(f"{sftp.url}/run"))
        progress.cancel()
    assert values == {1}
    assert isinstance(frozen.exception(), explorer.Cancelled)


def test_a_frozen_request_is_tried_again_on_a_new_connection(sftp, monkeypatch):
    checkpoint = explorer.open(f"{sftp.url}/run")
    monkeypatch.setattr(retries, "TIMEOUT_SECONDS", 0.5)
    sftp.freezes = ["/run/model-00002-of-00002.safetensors"]
    assert values_of(checkpoint) == {1}


@pytest.mark.parametrize("saved", [{}, {"w": torch.ones(3_100_000)}], ids=["smaller", "larger"])
def test_a_file_that_is_replaced_is_noticed(saved, sftp, weights):
    checkpoint = explorer.open(f"{sftp.url}/model.pt")
    torch.save(saved, "model.pt")
    with pytest.raises(explorer.SourceChanged):
        checkpoint["layer5.weight"].numpy()


def test_a_part_that_is_refused_is_not_taken_for_absent(sftp):
    sftp.forbidden = ["/run/optimizer.pt"]
    with pytest.raises(explorer.Unreadable, match=r"optimizer\.pt: permission denied"):
        explorer.open(f"{sftp.url}/run")
