"""The shared controls."""

from PySide6.QtWidgets import QPushButton

from explorer.core.errors import Refused
from explorer.gui.widgets import layouts
from explorer.gui.widgets.chips import ChipRow, Count, CountChips
from explorer.gui.widgets.fields import Field


def entered_in(field, typed):
    entered = []
    field.entered.connect(entered.append)
    field.setText(typed)
    field.enter()
    return entered


def test_a_field_takes_full_width_digits_and_signs():
    def check(typed):
        if not typed.isascii():
            raise Refused("no")

    assert entered_in(Field(check), "１，２；０．５") == ["1,2;0.5"]  # noqa: RUF001


def test_a_field_for_any_text_keeps_chinese_punctuation():
    assert entered_in(Field(str), "微调，第２轮") == ["微调，第２轮"]  # noqa: RUF001


def test_a_second_click_on_a_count_takes_the_choice_back():
    counts, chosen = CountChips("counts"), []
    counts.show_counts([Count("a", "1 a", 1), Count("b", "0 b", 0)])
    counts.chosen.connect(chosen.append)
    for key in "aba":
        counts.chips[key].click()
    assert chosen == ["a", None]


def test_chips_wrap_within_their_row():
    row = ChipRow("choices", {number: f"choice {number}" for number in range(9)})
    window = layouts.panel(row, None)
    window.resize(250, 400)
    window.show()
    assert all(row.rect().contains(chip.geometry()) for chip in row.chips.values())
    assert row.chips[8].y() > row.chips[0].y()


def test_later_chips_keep_their_rows_place_in_the_tab_order():
    row, after = ChipRow("choices"), QPushButton("after")
    window = layouts.panel(row, after)
    row.show_choices({1: "one"})
    assert window.isAncestorOf(row.chips[1])
    assert row.chips[1].nextInFocusChain() is after
