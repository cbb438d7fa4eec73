"""A refusal or a note names the options that would help as data, so that each face can spell them."""

import pytest

import explorer
from explorer.core.messages import remedies_in
from tests.support import save_run
from tests.training.runs import adamw_run
from tests.training.schedules import ALL, save_after, warm_up


def options_in(message):
    return [remedy.option for remedy in remedies_in(message)]


@pytest.mark.parametrize(
    ("scheduler", "edit", "option"),
    [(warm_up, {"lr_now": 1}, "peak_lr"), (ALL["Plateau"], {"peak_lr": 1}, "lr_now")],
)
def test_a_rate_that_cannot_be_set_names_the_one_that_can(scheduler, edit, option):
    with pytest.raises(explorer.Refused) as refusal:
        explorer.edit(save_after(0, scheduler), "out.pth", **edit)
    assert options_in(str(refusal.value)) == [option]


def test_a_trainers_advice_on_new_groups_keeps_its_remedy():
    path = save_run("in.pth", *adamw_run(), meta={}, message_hub={})
    notes = explorer.edit(path, "out.pth", split="*.bias").plan.edited.notes
    assert options_in(notes[-1]) == ["one_group_each"]
