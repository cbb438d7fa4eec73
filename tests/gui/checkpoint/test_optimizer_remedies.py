"""Which remedies the Optimizer page offers as buttons, and the edits that they make."""

import pytest

from explorer.core.messages import tr
from explorer.core.remedies import Remedy
from explorer.edits.groups import OneGroupEach
from explorer.edits.rates import SetBaseRate, SetMultiplier
from explorer.gui.checkpoint.optimizer.remedies import edit_buttons


def edits_offered(remedy, *refused):
    made = []
    for button in edit_buttons(tr("Try {remedy}.", remedy=remedy), "optimizer", made.append, refused):
        button.click()
    return made


@pytest.mark.parametrize(
    ("remedy", "edit"),
    [
        (Remedy("peak_lr", "0.1"), SetBaseRate("0.1", "peak", "optimizer")),
        (Remedy("lr_now", "0.1"), SetBaseRate("0.1", "now", "optimizer")),
        (Remedy("one_group_each", True), OneGroupEach("optimizer")),
    ],
)
def test_a_remedy_with_a_value_becomes_its_edit(remedy, edit):
    assert edits_offered(remedy) == [edit]


def test_a_blank_base_rate_takes_the_one_that_was_refused():
    offered = edits_offered(Remedy("lr_now", blank="X"), SetBaseRate("0.5", "peak"))
    assert offered == [SetBaseRate("0.5", "now", "optimizer")]


def test_a_refused_multiplier_is_not_taken_for_a_base_rate():
    assert edits_offered(Remedy("peak_lr", blank="X"), SetMultiplier("lr", "0", "5")) == []


def test_a_remedy_that_is_no_edit_of_an_optimizer_gets_no_button():
    assert edits_offered(Remedy("weights_only", True)) == []
