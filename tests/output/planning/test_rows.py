"""A plan's rows say what becomes of each tensor, as data."""

from typing import get_args

import pytest
import torch
from torch import nn

import explorer
from explorer.core.derived import OperationKind
from explorer.core.messages import remedies_in
from explorer.core.remedies import Remedy
from explorer.output.planning import actions
from explorer.output.planning.actions import Action
from tests.output.runs import wrapped
from tests.support import files_here

DRY_RUN = ("export", "in.pth", "-o", "out.pdparams", "--dry-run")


@pytest.fixture(autouse=True)
def source(in_scratch_folder):
    torch.save(
        {"model": wrapped(nn.Linear(2, 3), "module").state_dict(), "loss": torch.tensor(1.0)}, "in.pth"
    )


def rows(**options):
    return explorer.export("in.pth", "out.pdparams", dry_run=True, **options).plan.rows


def test_a_dry_run_gives_the_rows_as_json(ckpt):
    plan = ckpt(*DRY_RUN, "--json").json["plan"]
    assert [(row["source"], row["target"], row["shape"], row["action"]) for row in plan] == [
        ("model/module.weight", "weight", [2, 3], "rename, transpose"),
        ("model/module.bias", "bias", [3], "rename"),
        ("loss", "", [], "leave out"),
    ]


def test_a_dry_run_prints_the_rows(ckpt):
    assert "transpose" in ckpt(*DRY_RUN).out


def test_a_dry_run_writes_nothing(ckpt):
    ckpt(*DRY_RUN)
    assert files_here() == ["in.pth"]


def test_a_rows_actions_are_data():
    assert rows(dtype="half")[0].actions == (actions.RENAME, Action("transpose"), Action("cast", "float16"))


def test_a_row_knows_whether_it_is_left_out():
    assert [row.is_left_out for row in rows()] == [False, False, True]


def test_each_tensor_that_is_left_out_has_its_own_reason():
    reasons = {row.source: row.reason for row in rows(drop="*.bias") if row.is_left_out}
    assert reasons == {"model/module.bias": "dropped", "loss": "not part of the weights"}


@pytest.mark.parametrize("kind", [kind for kind in get_args(OperationKind) if kind])
def test_every_operation_has_a_label_that_in_english_is_its_fixed_words(kind):
    done = (Action(kind, "2"),)
    assert actions.label(done) == actions.fixed_words(done)


def test_an_open_question_offers_its_answers_as_remedies():
    torch.save({"proj.weight": torch.ones(3, 3)}, "in.pth")
    with pytest.raises(explorer.Refused) as refusal:
        explorer.export("in.pth", "out.pdparams")
    assert Remedy("layer", {"proj": "linear"}) in remedies_in(str(refusal.value))
