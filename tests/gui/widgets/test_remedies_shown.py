"""Wherever a message is shown, its remedy is the label of an option and not a flag."""

import pytest

from explorer.core.errors import Refused
from explorer.core.messages import tr
from explorer.core.remedies import Remedy
from explorer.gui.widgets import dialogs, labels
from explorer.gui.widgets.banner import Banner
from explorer.gui.widgets.fields import Field
from explorer.gui.widgets.remedies import in_window_words, label_of
from explorer.gui.widgets.table_model import Column, RowsModel

MESSAGE = tr("Leave it out with {drop}.", drop=Remedy("drop"))


def in_label(user):
    return labels.Label(MESSAGE).text()


def in_tooltip(user):
    return labels.tip(MESSAGE)


def in_text_view(user):
    view = labels.TextView("Notes")
    view.setPlainText(MESSAGE)
    return view.toPlainText()


def in_banner(user):
    banner = Banner()
    banner.error(Refused(MESSAGE))
    return banner.message.text()


def in_cell(user):
    model = RowsModel([Column("Reason", lambda row: row)], user.window)
    model.replace([MESSAGE])
    return model.index(0, 0).data()


def refuse(*_):
    raise Refused(MESSAGE)


def from_field(user):
    field = Field(refuse, user.window)
    refusals = []
    field.refused.connect(refusals.append)
    field.setText("typed")
    field.enter()
    field.revert()
    return refusals[0]


def in_question(user):
    asked = user.answer("Cancel")
    dialogs.ask(user.window, MESSAGE)
    user.settle()
    return asked[0]


def in_jobs_strip(user):
    user.window.jobs.submit("out.pth", refuse)
    return user.finish_jobs()[0]


@pytest.mark.parametrize(
    "shown", [in_label, in_tooltip, in_text_view, in_banner, in_cell, from_field, in_question, in_jobs_strip]
)
def test_a_remedy_is_shown_by_its_label(user, shown):
    assert f"Leave it out with “{label_of(Remedy('drop'))}”." in shown(user)


def test_a_remedy_outlasts_the_escaping_of_a_line_break():
    message = tr("{key}: {advice}", key="a\nb", advice=MESSAGE)
    assert labels.one_line(message) == "a\\nb: " + in_window_words(MESSAGE)
