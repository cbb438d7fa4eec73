"""Paddle's checkpoints open from a web server, which lists no folder."""

import paddle.distributed as dist
import pytest

import explorer
from tests.paddle_runs import detection_set, nlp_folder, trained
from tests.servers.web import serving


@pytest.mark.parametrize(
    ("save", "local", "remote"),
    [
        (lambda: nlp_folder("run"), "run", "run/"),
        (lambda: nlp_folder("run", "unified", "bfloat16"), "run", "run/"),
        (lambda: detection_set("run/1"), "run/1", "run/1"),
        (lambda: dist.save_state_dict(trained()[0].state_dict(), "run"), "run", "run/0.metadata"),
    ],
    ids=["plain", "unified", "set", "distributed"],
)
def test_a_url_gives_the_tensors_of_the_local_checkpoint(save, local, remote):
    save()
    with serving() as server:
        ours = explorer.info(f"{server.url}/{remote}", sha256=True)
    assert ours["tensors"] == explorer.info(local, sha256=True)["tensors"]
