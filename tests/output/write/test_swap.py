"""Several files are replaced as one: stopped at any step, they are all old, all new, or fail to load."""

import errno
import itertools
import os
import re
import shutil
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest import mock

import paddle
import pytest
import torch
from safetensors.torch import load_file

import explorer
from explorer.formats.lookalikes import PLACEHOLDER_START
from tests.output.runs import contents, trainer_folder, weights
from tests.support import Small, save_run, train


def shards(old, **new):
    def prepare():
        torch.save(weights(1), "old.pth")
        torch.save(weights(2), "new.pth")
        explorer.export("old.pth", "out", max_shard_size=old)
        return lambda: explorer.export("new.pth", "out", force=True, **new)

    return prepare


def paddle_pair(**new):
    def prepare():
        for name in ("old.pth", "new.pth"):
            optimizer = torch.optim.Adam((model := Small()).parameters())
            train(model, optimizer, seed=ord(name[0]))
            save_run(name, model, optimizer)
        Path("out").mkdir()
        explorer.export("old.pth", "out/x.pdparams")
        return lambda: explorer.export("new.pth", "out/x.pdparams", force=True, **new)

    return prepare


def edited(source):
    def prepare():
        trainer_folder("other", seed=1)
        trainer_folder("out")
        torch.save({"cpu": torch.ones(1)}, "out/rng_state.pth")
        return lambda: explorer.edit(source, "out", lr_mult={1: 0.5}, force=True)

    return prepare


JOBS = {
    "as many shards": shards(800, max_shard_size=800),
    "shards over one file": shards("1GB", max_shard_size=800, to="torch"),
    "one file over shards": shards(800, max_shard_size="1GB"),
    "a Paddle pair": paddle_pair(),
    "weights over a Paddle pair": paddle_pair(weights_only=True),
    "a folder in place": edited("out"),
    "a folder over another": edited("other"),
}


@pytest.fixture(params=JOBS)
def job(request, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    return JOBS[request.param]()


@contextmanager
def around_each_step(action):
    """Calls `action` before and after each call that gives a file a name or takes one away."""

    def wrapped(call):
        def step(*arguments, **keywords):
            if "dir_fd" in keywords:  # the work folder is being removed
                return call(*arguments, **keywords)
            action()
            call(*arguments, **keywords)
            return action()

        return step

    with mock.patch.multiple(
        os, **{name: wrapped(getattr(os, name)) for name in ("replace", "link", "unlink")}
    ):
        yield


def visible(folder):
    return {name: content for name, content in contents(folder).items() if not name.startswith(".")}


def states_on_the_way(job, fail_at=None):
    """Copies of the folder at each step, which is what a kill at that step would leave."""
    copies = []

    def copy():
        copies.append(shutil.copytree("out", f"killed{len(copies)}"))
        if fail_at and fail_at():
            raise KeyboardInterrupt

    with around_each_step(copy), suppress(KeyboardInterrupt):
        job()
    return [Path(one) for one in copies]


def is_blocked(content):
    return content.startswith(PLACEHOLDER_START)


def is_one_version(state, versions):
    """Each name is blocked, or as it is in one and the same version: never missing, and never mixed."""
    names = state.keys() | versions[0].keys() | versions[1].keys()
    free = [name for name in names if not is_blocked(state.get(name, b""))]
    return any(all(state.get(name) == version.get(name) for name in free) for version in versions)


def test_a_kill_never_leaves_a_mix(job):
    old, killed = visible("out"), states_on_the_way(job)
    versions = old, visible("out")
    assert [one for one in killed if not is_one_version(visible(one), versions)] == []


def test_a_kill_while_the_old_files_are_put_back_never_leaves_a_mix(job):
    old, once = visible("out"), [True]
    shutil.copytree("out", "old")
    job()
    new = visible("out")
    shutil.rmtree("out")
    Path("old").rename("out")
    killed = states_on_the_way(job, fail_at=lambda: visible("out") == new and once and once.pop())
    assert visible("out") == old
    assert [one for one in killed if not is_one_version(visible(one), (old, new))] == []


def passes_check(folder):
    with suppress(explorer.Unreadable):
        return explorer.check(folder).healthy
    return False


def test_what_passes_check_after_a_kill_has_one_version_whole(job):
    old, killed = visible("out"), states_on_the_way(job)
    for state in map(visible, filter(passes_check, killed)):
        assert old.items() <= state.items() or visible("out").items() <= state.items()


def follow_placeholder(folder, version):
    placeholder = next(filter(is_blocked, visible(folder).values())).decode()
    steps = next(part for part in placeholder.split("\n\n") if part.startswith(f"For the {version}"))
    kept = folder / re.search(r"move all that is in (\S+)", steps)[1]
    for name in contents(kept):
        (kept / name).replace(folder / name)
    for name in re.findall("Then delete (.*)", steps):
        (folder / name).unlink(missing_ok=True)


@pytest.mark.parametrize("version", ["old", "new"])
def test_a_placeholder_says_how_to_get_either_version_back(job, version):
    old, killed = visible("out"), states_on_the_way(job)
    torch.save({}, "empty.pth")
    for folder in (one for one in killed if any(map(is_blocked, visible(one).values()))):
        explorer.export("empty.pth", folder / ".later.pth")  # which clears up after other exports
        follow_placeholder(folder, version)
        assert visible(folder) == (old if version == "old" else visible("out"))


def test_running_again_after_a_kill_leaves_no_trace():
    job = JOBS["one file over shards"]()
    killed, new = states_on_the_way(job), contents("out")
    for folder in killed:
        explorer.export("new.pth", folder, max_shard_size="1GB", force=True)
        assert contents(folder) == new


@pytest.mark.parametrize("hard_links", [True, False])
@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(errno.EIO, "Input/output error")], ids=repr)
def test_an_interrupt_or_an_error_at_any_step_puts_the_old_files_back(error, hard_links, monkeypatch):
    job = JOBS["shards over one file"]()
    if not hard_links:
        monkeypatch.setattr(os, "link", mock.Mock(side_effect=PermissionError))
    old = contents("out")
    for stop in itertools.count():
        steps = mock.Mock(side_effect=itertools.chain([None] * stop, [error], itertools.repeat(None)))
        with around_each_step(steps), suppress(KeyboardInterrupt, explorer.WriteFailed):
            job()
            if steps.call_count <= stop:
                break
            # A hard link that fails is no reason to stop.
            explorer.export("old.pth", "out", max_shard_size="1GB", force=True)
            for path in Path("out").glob("pytorch_model*"):
                path.unlink()
        assert contents("out") == old
    assert stop > 15


def test_a_disk_that_keeps_failing_loses_neither_version():
    job = JOBS["as many shards"]()
    old = visible("out")
    failing = itertools.chain([None] * 15, itertools.repeat(OSError(errno.EIO, "Input/output error")))
    with around_each_step(mock.Mock(side_effect=failing)), pytest.raises(explorer.WriteFailed, match="holds"):
        job()
    follow_placeholder(Path("out"), "old")
    assert visible("out") == old


@pytest.mark.parametrize("load", [torch.load, load_file, paddle.load])
def test_no_framework_loads_a_placeholder(load):
    killed = states_on_the_way(JOBS["a Paddle pair"]())
    blocked = next(one for one in killed if is_blocked(visible(one)["x.pdparams"]))
    with pytest.raises(Exception, match=r"(?i)load|header|pickl"):
        load(str(blocked / "x.pdparams"))


@pytest.mark.frameworks
def test_transformers_loads_one_version_or_fails():
    import transformers

    config = transformers.GPT2Config(vocab_size=20, n_positions=8, n_embd=8, n_layer=1, n_head=1)
    old, new = (transformers.GPT2Model(config) for _ in range(2))
    old.save_pretrained("out", max_shard_size="2kB")
    torch.save(new.state_dict(), "new.pth")
    found = []
    for to in ("safetensors", "torch"):
        for folder in states_on_the_way(
            lambda to=to: explorer.export("new.pth", "out", to=to, max_shard_size="2kB", force=True)
        ):
            with suppress(Exception):
                found.append(transformers.GPT2Model.from_pretrained(folder).state_dict())
            shutil.rmtree(folder)
    versions = [
        [
            all(torch.equal(one[key], value) for key, value in model.state_dict().items())
            for model in (old, new)
        ]
        for one in found
    ]
    assert set(map(tuple, versions)) == {(True, False), (False, True)}
