"""An export is a pipeline, in which no stage changes what it is given."""

from dataclasses import FrozenInstanceError
from pathlib import Path

import pytest
import torch

import explorer
from explorer.core import tree
from explorer.output import export
from explorer.output.options import DEFAULTS
from explorer.output.planning.inputs import FileSet
from explorer.output.stages.encode.shard import shard
from explorer.output.stages.state import Route, only
from tests.support import Small, save_run, train


@pytest.fixture(autouse=True)
def source(in_scratch_folder):
    model = torch.nn.DataParallel(Small())
    optimizer = torch.optim.Adam(model.parameters())
    train(model, optimizer)
    optimizer.param_groups[0]["capturable"] = True
    with explorer.open(save_run("in.pth", model, optimizer, epoch=1)) as opened:
        yield opened


def add_stage(monkeypatch, stage):
    stages = list(export.STAGES)
    stages.insert(stages.index(shard), stage)
    monkeypatch.setattr(export, "STAGES", stages)


def sign(state):
    return state.with_root({**state.file.root, "signed": True}).with_notes("Signed.")


def test_a_listed_stage_changes_the_output(monkeypatch):
    add_stage(monkeypatch, sign)
    explorer.export("in.pth", "out.pth")
    assert torch.load("out.pth")["signed"]


def test_a_stages_notes_follow_those_of_the_stages_before_it(monkeypatch):
    before = explorer.export("in.pth", "out.pth", dry_run=True).plan.notes
    add_stage(monkeypatch, sign)
    assert explorer.export("in.pth", "out.pth", dry_run=True).plan.notes == [*before, "Signed."]


@pytest.mark.parametrize("weights_only", [False, True])
def test_a_stage_can_be_for_some_routes_only(weights_only, monkeypatch):
    add_stage(monkeypatch, only(Route.WEIGHTS, sign))
    explorer.export("in.pth", "out.pth", weights_only=weights_only)
    assert ("signed" in torch.load("out.pth")) == weights_only


def snapshot(state):
    """Every dict that the state can reach, with the very objects that it holds."""
    roots = [state.source.root, state.checkpoint.root, *(file.root for file in state.files)]
    holders = [holder for root in roots for _, holder in tree.index(root).mappings]
    holders += [state.reasons.decisions, state.reasons.omissions, *(file.metadata for file in state.files)]
    return [[(key, id(value)) for key, value in tree.children(holder)] for holder in holders]


@pytest.mark.parametrize(
    ("out", "options"),
    [
        ("out.pth", {}),
        ("out.pth", {"set": {"epoch": 2}, "drop": "*.head.*", "strip_prefix": True, "dtype": "half"}),
        ("out.safetensors", {"dtype": "float32"}),
        ("out", {"weights_only": True, "dtype": "half", "max_shard_size": 100, "like": "in.pth"}),
        ("out.pdparams", {"set": {"lr": 0.5}, "dtype": "half"}),
        ("out.npy", {"pick": "model/module.head.bias"}),
    ],
)
def test_no_stage_changes_what_it_is_given(out, options, monkeypatch):
    def watched(stage):
        def run(state):
            before = snapshot(state)
            result = stage(state)
            assert snapshot(state) == before
            return result

        return run

    monkeypatch.setattr(export, "STAGES", list(map(watched, export.STAGES)))
    assert explorer.export("in.pth", out, **options).written


class TestAPlan:
    @pytest.fixture
    def plan(self, source):
        return export.plan_export([source], Path("out.pth"), DEFAULTS)

    def test_it_is_frozen(self, plan):
        with pytest.raises(FrozenInstanceError):
            plan.code = ""

    def test_its_files_are_frozen(self, plan):
        with pytest.raises(FrozenInstanceError):
            plan.files[0].root = {}

    def test_protecting_files_gives_another(self, plan):
        recipe = Path("recipe.json")
        assert recipe in plan.protecting(FileSet([recipe])).protected
        assert recipe not in plan.protected
