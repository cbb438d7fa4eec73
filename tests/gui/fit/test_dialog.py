import shlex
from pathlib import Path

import pytest
import torch
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication
from safetensors.torch import load_file, save_file

from explorer.gui.fit.answers import HeadCounts
from tests.gui.actions import from_menu
from tests.gui.exporting import export_dialog, fill
from tests.gui.fit.steps import (
    ACTION,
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

STRICT = "It will load strictly"
# A name that must be read as neither markup, a shortcut nor a list.
ODD = "<b>a&b; c"


def blocks(prefix, shapes, depth=3):
    return {
        f"{prefix}.{number}.{name}.weight": torch.randn(shape)
        for number in range(depth)
        for name, shape in shapes.items()
    }


def save_models(depth=3):
    """Names tell the two square layers apart in target.pth, and nothing does in vague.safetensors."""
    shapes = {"left": (4, 4), ODD: (4, 4), "wide": (8, 4)}
    source = blocks("blocks", shapes, depth)
    torch.save(source, "in.pth")
    torch.save(blocks("net.layers", shapes, depth), "target.pth")
    vague = blocks("net.layers", {"one": (4, 4), "two": (4, 4), "wide": (8, 4)}, depth)
    save_file(vague, "vague.safetensors", {"format": "pt"})
    return source


@pytest.fixture
def source():
    return save_models()


def test_repeated_blocks_are_one_row_which_opens_and_is_filtered(user, source):
    dialog = fit_dialog(user, "in.pth", "vague.safetensors")
    assert rows(user, dialog, ACTION) == [("open",), ("open",), ("copy",)]
    user.press(dialog.matches, "3 inferred")
    select(user, settled(user, dialog), "wide")
    user.qtbot.keyClick(dialog.matches.tree, Qt.Key.Key_Right)
    each = [(f"blocks.{number}.wide", f"net.layers.{number}.wide") for number in range(3)]
    assert rows(user, settled(user, dialog), SOURCE, TARGET)[1:] == each
    user.type_into(dialog.matches.filter, "blocks.1 net*wide")
    assert rows(user, settled(user, dialog), SOURCE, TARGET)[1:] == each[1:2]


def test_the_other_blocks_follow_a_correction_until_it_is_undone(user, source):
    dialog = fit_dialog(user, "in.pth", "target.pth")
    before, candidates = rows(user, dialog, SOURCE, TARGET), dialog.pages.match.candidates
    select(user, dialog, "left")
    assert [button.text() for button in offered(candidates).values()] == [
        "blocks.*.<b>a&&b; c",
        "Take nothing from the source",
    ]
    answer(user, dialog, ODD, candidates)
    user.press(dialog, "Undo")
    assert rows(user, settled(user, dialog), SOURCE, TARGET) == before
    user.press(dialog, "Redo")
    write(user, settled(user, dialog))
    written = torch.load("in_fitted.pth")
    assert torch.equal(written["net.layers.2.left.weight"], source[f"blocks.2.{ODD}.weight"])
    assert torch.equal(written[f"net.layers.2.{ODD}.weight"], source["blocks.2.left.weight"])


def test_one_block_is_corrected_alone_and_the_command_says_so(user, source, ckpt):
    dialog = fit_dialog(user, "in.pth", "target.pth")
    user.type_into(dialog.matches.filter, "layers.1.left")
    select(user, settled(user, dialog), "1.left")
    user.press(dialog, "This block only")
    answer(user, settled(user, dialog), f"1.{ODD}", dialog.pages.match.candidates)
    dialog.verify.check.setChecked(False)
    user.press(dialog, "Copy as command")
    ckpt(*shlex.split(QApplication.clipboard().text())[1:])
    written = torch.load("in_fitted.pth")
    assert torch.equal(written["net.layers.1.left.weight"], source[f"blocks.1.{ODD}.weight"])
    assert torch.equal(written["net.layers.2.left.weight"], source["blocks.2.left.weight"])


def test_one_answer_makes_a_recipe_that_serves_a_deeper_model(user, source):
    dialog = fit_dialog(user, "in.pth", "vague.safetensors")
    answer(user, dialog, ODD)
    user.choose_file("recipe.json")
    user.pick("Save", menu=dialog.recipe.menu())
    user.wait(Path("recipe.json").exists)
    asked = user.answer("Close")
    user.press(dialog, "Cancel")
    assert "matches you picked" in asked[0]
    user.window.tabs.remove_tab(user.window.tab)

    deeper = save_models(depth=5)
    dialog = fit_dialog(user, "in.pth", "vague.safetensors")
    user.choose_file("recipe.json")
    user.pick("Load", menu=dialog.recipe.menu())
    write(user, settled(user, dialog))
    written = load_file("in_fitted.safetensors")
    assert torch.equal(written["net.layers.4.one.weight"], deeper[f"blocks.4.{ODD}.weight"])


def test_a_strict_load_is_promised_only_while_nothing_is_left_out(user, source):
    torch.save(torch.load("target.pth") | {"gain": torch.ones(7)}, "more.pth")
    dialog = fit_dialog(user, "in.pth", "more.pth")
    answer(user, dialog, "Leave them out")
    assert verdict(dialog).startswith("It lacks gain")
    select(user, dialog, "gain")
    user.press(dialog, "Choose again")
    answer(user, settled(user, dialog), "Start afresh")
    assert verdict(dialog).startswith(STRICT)
    user.press(dialog.pages, "Compare the models")
    user.wait(lambda: "in_fitted.pth" in dialog.pages.comparing.view.toPlainText())


def test_the_order_of_q_k_v_and_the_heads_are_asked_in_place(user):
    def type_heads(count):
        (heads,) = [one for one in dialog.findChildren(HeadCounts) if one.isVisible()]
        user.type_into(heads.query, count)
        settled(user, dialog)

    weights = blocks("layers", {"attn.q_proj": (8, 8), "attn.k_proj": (4, 8), "attn.v_proj": (4, 8)}, 2)
    torch.save(weights, "in.pth")
    torch.save(blocks("layers", {"attn.qkv_proj": (16, 8)}, 2), "target.pth")
    dialog = fit_dialog(user, "in.pth", "target.pth")
    answer(user, dialog, "Interleaved")
    type_heads("3")
    assert dialog.problem.message.text().startswith("That answer was not taken.")
    type_heads("4")
    write(user, dialog)
    parts = [weights[f"layers.1.attn.{part}_proj.weight"].reshape(2, -1, 8) for part in "qkv"]
    fused = torch.load("in_fitted.pth")["layers.1.attn.qkv_proj.weight"]
    assert torch.equal(fused, torch.cat(parts, 1).flatten(0, 1))


def test_the_export_dialog_leads_here_with_its_choices_and_the_unsaved_edits(user, source):
    torch.save({"model": source, "note": "private"}, "run.pth")
    from_menu(user, user.open("run.pth"), "note", "Drop")
    exporting = export_dialog(user, "Everything")
    exporting.out.setText("named.pth")
    fill(user, exporting, "like", "vague.safetensors")
    user.press(exporting.warning, "Fit to this model…")
    user.wait(lambda: QApplication.activeModalWidget() not in (None, exporting))
    dialog = settled(user, shown_dialog(user))
    answer(user, dialog, "left")
    write(user, dialog)
    assert list(torch.load("named.pth")) == ["model"]


def test_one_set_of_weights_goes_without_the_optimizer(user, source):
    ema = {key: value + 1 for key, value in source.items()}
    optimizer = torch.optim.SGD(list(source.values()), 0.1).state_dict()
    torch.save({"model": source, "ema": ema, "optimizer": optimizer}, "run.pth")
    dialog = fit_dialog(user, "run.pth", "target.pth")
    user.press(dialog, "Take the optimizer along")
    user.press(settled(user, dialog).problem, "EMA weights")
    write(user, settled(user, dialog))
    assert torch.equal(
        torch.load("run_fitted_ema.pth")["net.layers.0.wide.weight"], ema["blocks.0.wide.weight"]
    )


def test_a_wrong_target_is_changed_without_its_answers_and_is_never_replaced(user, source):
    dialog = fit_dialog(user, "in.pth", "vague.safetensors")
    answer(user, dialog, "left")
    Path("notes.pth").write_text("not a checkpoint")
    user.choose_file("notes.pth")
    user.pick("Choose a file", menu=dialog.sides.target.menu())
    user.choose_file("target.pth")
    user.press(settled(user, dialog).problem, "Choose another target…")
    assert verdict(settled(user, dialog)).startswith(STRICT)
    dialog.out.setText("target.pth")
    assert not settled(user, dialog).export_button.isEnabled()
    assert len(dialog.matches.tree.rows) == 3


def test_a_layer_of_the_same_model_has_its_name_on_both_sides(user, source):
    torch.save(source, "twin.pth")
    sources, targets = zip(*rows(user, fit_dialog(user, "in.pth", "twin.pth"), SOURCE, TARGET), strict=True)
    assert sources == targets
