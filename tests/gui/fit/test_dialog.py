from pathlib import Path

import pytest
import torch
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication
from safetensors.torch import load_file, save_file

from explorer.gui.fit.answers import HeadCounts
from tests.gui.actions import from_menu
from tests.gui.exporting import export_dialog
from tests.gui.fit.steps import (
    ACTION,
    CERTAINTY,
    SOURCE,
    TARGET,
    answer,
    fit_dialog,
    offered,
    rows,
    select,
    settled,
    shown_dialog,
    verdict,
    write,
)

TORCH = {"format": "pt"}
STRICT = "It will load strictly"


def blocks(prefix, shapes, depth=3):
    return {
        f"{prefix}.{number}.{name}.weight": torch.randn(shape)
        for number in range(depth)
        for name, shape in shapes.items()
    }


@pytest.fixture
def source():
    """Its two square layers are told apart by their names in target.pth, and by nothing in the other file."""
    weights = blocks("blocks", {"left": (4, 4), "right": (4, 4), "wide": (8, 4)})
    torch.save(weights, "in.pth")
    torch.save(blocks("net.layers", {"left": (4, 4), "right": (4, 4), "wide": (8, 4)}), "target.pth")
    save_file(
        blocks("net.layers", {"one": (4, 4), "two": (4, 4), "wide": (8, 4)}), "vague.safetensors", TORCH
    )
    return weights


def correct(user, dialog, words):
    answer(user, dialog, words, dialog.pages.match.candidates)


def test_repeated_blocks_are_one_row_that_opens(user, source):
    dialog = fit_dialog(user, "in.pth", "target.pth")
    assert len(dialog.matches.tree.rows) == 3
    select(user, dialog, "left")
    user.qtbot.keyClick(dialog.matches.tree, Qt.Key.Key_Right)
    assert rows(user, settled(user, dialog), SOURCE, TARGET)[1:4] == [
        (f"blocks.{number}.left", f"net.layers.{number}.left") for number in range(3)
    ]


def test_the_filter_looks_at_both_sides(user, source):
    dialog = fit_dialog(user, "in.pth", "target.pth")
    user.type_into(dialog.matches.filter, "blocks.1 net*wide")
    assert rows(user, settled(user, dialog), TARGET)[1:] == [("net.layers.1.wide",)]


def test_one_answer_settles_an_open_pattern_for_all_blocks(user, source):
    dialog = fit_dialog(user, "in.pth", "vague.safetensors")
    assert rows(user, dialog, ACTION) == [("open",), ("open",), ("copy",)]
    answer(user, dialog, "right")
    assert verdict(dialog).startswith(STRICT)
    write(user, dialog)
    written = load_file("in_fitted.safetensors")
    assert torch.equal(written["net.layers.2.one.weight"], source["blocks.2.right.weight"])
    assert torch.equal(written["net.layers.2.two.weight"], source["blocks.2.left.weight"])


def test_a_count_shows_only_its_rows(user, source):
    dialog = fit_dialog(user, "in.pth", "vague.safetensors")
    user.press(dialog.matches, "6 open")
    assert rows(user, settled(user, dialog), ACTION) == [("open",), ("open",)]


def test_only_sources_that_fit_are_offered(user, source):
    dialog = fit_dialog(user, "in.pth", "target.pth")
    select(user, dialog, "left")
    labels = list(offered(dialog.pages.match.candidates))
    assert [label.rpartition(".")[2] for label in labels] == ["right", "Take nothing from the source"]


def test_the_other_blocks_follow_a_correction(user, source):
    dialog = fit_dialog(user, "in.pth", "target.pth")
    select(user, dialog, "left")
    correct(user, dialog, "right")
    write(user, dialog)
    written = torch.load("in_fitted.pth")
    for number in range(3):
        assert torch.equal(
            written[f"net.layers.{number}.left.weight"], source[f"blocks.{number}.right.weight"]
        )
        assert torch.equal(
            written[f"net.layers.{number}.right.weight"], source[f"blocks.{number}.left.weight"]
        )


def test_one_block_can_be_corrected_alone(user, source):
    dialog = fit_dialog(user, "in.pth", "target.pth")
    user.type_into(dialog.matches.filter, "layers.1.left")
    select(user, settled(user, dialog), "1.left")
    user.press(dialog, "This block only")
    correct(user, settled(user, dialog), "1.right")
    write(user, dialog)
    written = torch.load("in_fitted.pth")
    assert torch.equal(written["net.layers.1.left.weight"], source["blocks.1.right.weight"])
    assert torch.equal(written["net.layers.2.left.weight"], source["blocks.2.left.weight"])


def test_a_correction_is_undone_and_redone(user, source):
    dialog = fit_dialog(user, "in.pth", "target.pth")
    before = rows(user, dialog, SOURCE, TARGET, CERTAINTY)
    select(user, dialog, "left")
    correct(user, dialog, "right")
    after = rows(user, dialog, SOURCE, TARGET, CERTAINTY)
    assert after != before
    user.press(dialog, "Undo")
    assert rows(user, settled(user, dialog), SOURCE, TARGET, CERTAINTY) == before
    user.press(dialog, "Redo")
    assert rows(user, settled(user, dialog), SOURCE, TARGET, CERTAINTY) == after


def test_answers_are_not_carried_to_another_target(user, source):
    dialog = fit_dialog(user, "in.pth", "vague.safetensors")
    answer(user, dialog, "right")
    user.choose_file("target.pth")
    user.pick("Choose a file", menu=dialog.sides.target.menu())
    assert settled(user, dialog).details.options().chosen().keys() <= {"to", "like", "weights_only"}


def test_weights_that_are_left_out_get_no_promise_of_a_strict_load(user, source):
    torch.save(torch.load("target.pth") | {"gain": torch.ones(7)}, "more.pth")
    dialog = fit_dialog(user, "in.pth", "more.pth")
    answer(user, dialog, "Leave them out")
    assert verdict(dialog).startswith("It lacks gain")
    select(user, dialog, "gain")
    user.press(dialog, "Choose again")
    answer(user, settled(user, dialog), "template's")
    assert verdict(dialog).startswith(STRICT)


def test_the_order_of_q_k_v_and_the_heads_are_asked_in_place(user):
    weights = blocks("layers", {"attn.q_proj": (8, 8), "attn.k_proj": (4, 8), "attn.v_proj": (4, 8)}, 2)
    torch.save(weights, "in.pth")
    torch.save(blocks("layers", {"attn.qkv_proj": (16, 8)}, 2), "target.pth")
    dialog = fit_dialog(user, "in.pth", "target.pth")
    answer(user, dialog, "key-value head")
    (heads,) = [one for one in dialog.findChildren(HeadCounts) if one.isVisible()]
    user.type_into(heads.query, "4")
    write(user, settled(user, dialog))
    parts = [weights[f"layers.1.attn.{part}_proj.weight"].reshape(2, -1, 8) for part in "qkv"]
    assert torch.equal(
        torch.load("in_fitted.pth")["layers.1.attn.qkv_proj.weight"], torch.cat(parts, 1).flatten(0, 1)
    )


def test_unsaved_edits_count(user, source):
    torch.save({"model": source, "note": "private"}, "run.pth")
    from_menu(user, user.open("run.pth"), "note", "Drop")
    write(user, fit_dialog(user, None, "target.pth"))
    assert list(torch.load("run_fitted.pth")) == ["model"]


def test_one_of_several_sets_of_weights_is_picked(user, source):
    ema = {key: value + 1 for key, value in source.items()}
    torch.save({"model": source, "ema": ema}, "run.pth")
    dialog = fit_dialog(user, "run.pth", "target.pth")
    user.qtbot.keyClick(dialog.sides.weights, Qt.Key.Key_End)
    write(user, settled(user, dialog))
    assert torch.equal(torch.load("run_fitted.pth")["net.layers.0.wide.weight"], ema["blocks.0.wide.weight"])


def test_a_template_that_leaves_questions_leads_here_from_the_export_dialog(user, source):
    user.open("in.pth")
    exporting = export_dialog(user, "Half precision")
    exporting.out.setText("half.pth")
    exporting.details.fields["like"].setText("vague.safetensors")
    user.press(exporting.problem, "Fit to this model…")
    user.wait(lambda: QApplication.activeModalWidget() not in (None, exporting))
    dialog = settled(user, shown_dialog(user))
    answer(user, dialog, "left")
    write(user, dialog)
    assert torch.equal(
        torch.load("half.pth")["net.layers.0.one.weight"], source["blocks.0.left.weight"].half()
    )


def test_a_target_that_is_no_checkpoint_is_refused_with_a_way_on(user, source):
    Path("notes.pth").write_text("not a checkpoint")
    dialog = fit_dialog(user, "in.pth", "notes.pth")
    assert "notes.pth" in dialog.problem.message.text()
    user.choose_file("target.pth")
    user.press(dialog.problem, "Choose another target…")
    assert verdict(settled(user, dialog)).startswith(STRICT)


def test_the_target_is_never_replaced_and_its_matches_stay_in_view(user, source):
    dialog = fit_dialog(user, "in.pth", "target.pth")
    dialog.out.setText("target.pth")
    assert not settled(user, dialog).export_button.isEnabled()
    assert "target.pth" in dialog.problem.message.text()
    assert len(dialog.matches.tree.rows) == 3


def test_names_from_a_file_stay_text_in_an_answer(user):
    weights = {"<b>a&b; c.weight": torch.randn(4, 4), "d, e.weight": torch.randn(4, 4)}
    torch.save(weights, "in.pth")
    save_file({"one.weight": torch.ones(4, 4), "two.weight": torch.ones(4, 4)}, "target.safetensors", TORCH)
    dialog = fit_dialog(user, "in.pth", "target.safetensors")
    assert offered(dialog.pages.match.answers)["<b>a&b; c"].text() == "<b>a&&b; c"
    answer(user, dialog, "<b>")
    write(user, dialog)
    assert torch.equal(load_file("in_fitted.safetensors")["one.weight"], weights["<b>a&b; c.weight"])


def test_the_code_that_compares_both_models_is_copied(user, source):
    dialog = fit_dialog(user, "in.pth", "target.pth")
    dialog.pages.setCurrentWidget(dialog.pages.comparing)
    user.wait(dialog.pages.comparing.copy.isEnabled)
    user.press(dialog.pages.comparing, "Copy the code")
    assert "in_fitted.pth" in QApplication.clipboard().text()


def test_picked_matches_are_not_lost_to_a_stray_escape(user, source):
    dialog = fit_dialog(user, "in.pth", "vague.safetensors")
    answer(user, dialog, "right")
    asked = user.answer("Cancel")
    user.qtbot.keyClick(dialog, Qt.Key.Key_Escape)
    user.wait(lambda: asked)
    assert dialog.isVisible()
