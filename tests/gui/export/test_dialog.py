import shlex
import threading
from pathlib import Path

import paddle
import pytest
import torch
from PySide6.QtWidgets import QApplication, QLineEdit, QPushButton
from safetensors.torch import load_file

from explorer.gui.export.main_choices import MAIN_OPTIONS
from explorer.output.options import OPTIONS
from tests.gui.exporting import choose, export, export_dialog, fill
from tests.support import Small, assert_same, files_here, save_run, tagged


@pytest.fixture
def gpu_tab(user):
    model = Small()
    with tagged("cuda:0"):
        save_run("run.pth", torch.nn.DataParallel(model), torch.optim.SGD(model.parameters(), 0.1))
    return user.open("run.pth")


def test_the_plan_says_what_becomes_of_each_tensor(user, gpu_tab):
    user.press(gpu_tab.header, "Export clean weights")
    dialog = export_dialog(user)
    user.wait(lambda: dialog.plan)
    assert [user.cells(dialog.pages.written.table, column)[0] for column in (0, 1, 3)] == [
        "model/module.backbone.0.weight",
        "backbone.0.weight",
        "rename, to CPU",
    ]


def test_clean_weights_of_a_data_parallel_gpu_checkpoint_load_strictly_on_cpu(user, gpu_tab):
    user.press(gpu_tab.header, "Export clean weights")
    export(user, export_dialog(user))
    Small().load_state_dict(torch.load("run_weights.pth"), strict=True)


def test_the_whole_checkpoint_is_the_same_on_cpu(user, gpu_tab):
    user.press(gpu_tab.header, "Export for CPU")
    export(user, export_dialog(user))
    assert_same(torch.load("run_cpu.pth"), torch.load("run.pth", map_location="cpu"))


def dialog_with_open_rows(user):
    weights = {"fc.weight": torch.randn(3, 4), "a.weight": torch.randn(4, 4)}
    torch.save(weights | {f"b.{n}.weight": torch.randn(4, 4) for n in range(3)}, "in.pth")
    user.open("in.pth")
    dialog = export_dialog(user, "Everything", "Paddle")
    user.wait(lambda: dialog.plan)
    return dialog


def decide(user, dialog):
    user.press(dialog.pages.written, "Embedding")
    user.wait(lambda: dialog.plan and len(dialog.plan.questions) == 3)
    user.press(dialog.pages.written, "Linear")
    user.wait(lambda: dialog.plan and not dialog.plan.questions)


def test_open_rows_come_first(user):
    dialog = dialog_with_open_rows(user)
    assert user.cells(dialog.pages.written.table, 3) == ["decide"] * 4 + ["transpose"]


def test_open_rows_block_the_export(user):
    dialog = dialog_with_open_rows(user)
    assert not dialog.export_button.isEnabled()


def test_one_answer_settles_all_layers_that_are_alike(user):
    dialog = dialog_with_open_rows(user)
    decide(user, dialog)
    export(user, dialog)
    expected = torch.load("in.pth")["b.2.weight"].T.numpy()
    assert (paddle.load("in.pdparams")["b.2.weight"].numpy() == expected).all()


def test_the_copied_command_has_the_answers(user, ckpt):
    dialog = dialog_with_open_rows(user)
    decide(user, dialog)
    user.press(dialog, "Copy as command")
    ckpt(*shlex.split(QApplication.clipboard().text())[1:])
    copied = Path("in.pdparams").read_bytes()
    user.answer("Replace")
    export(user, dialog)
    assert Path("in.pdparams").read_bytes() == copied


def test_every_declared_option_has_an_editor(user):
    dialog = dialog_with_open_rows(user)
    dialog.choices.change(like="in.pth", lora=("in.pth",))
    for entry in dialog.details.add_button.menu().actions():
        entry.trigger()
    assert {*dialog.details.editors, *MAIN_OPTIONS} == OPTIONS.keys()


def test_a_refusal_names_no_flag_and_offers_its_remedy_as_a_button(user, gpu_tab):
    dialog = export_dialog(user, "Everything")
    fill(user, dialog, "max_shard_size", "1GB")
    user.wait(lambda: "can be sharded. Add “Weights only”." in dialog.problem.message.text())
    user.press(dialog.problem, "Weights only")
    export(user, dialog)
    Small().load_state_dict(torch.load("run_weights.pth"), strict=True)


@pytest.mark.parametrize(("answer", "key"), [("Strip", "a.weight"), ("Keep", "module.a.weight")])
def test_a_doubtful_wrapper_is_stripped_or_kept_as_answered(user, answer, key):
    torch.save({"module.a.weight": torch.ones(2, 2), "b.weight": torch.ones(2, 2)}, "in.pth")
    user.open("in.pth")
    dialog = export_dialog(user)
    user.wait(lambda: "Only some names" in dialog.problem.message.text())
    user.press(dialog.problem, f"Wrappers: {answer}")
    export(user, dialog)
    assert list(torch.load("in_weights.pth")) == [key, "b.weight"]


def test_a_value_that_the_file_lacks_is_typed_in_the_dialog(user):
    layer = paddle.nn.Linear(2, 3)
    optimizer = paddle.optimizer.Adam(0.1, parameters=layer.parameters())
    layer(paddle.ones([1, 2])).sum().backward()
    optimizer.step()
    paddle.save(layer.state_dict(), "x.pdparams")
    paddle.save(optimizer.state_dict(), "x.pdopt")
    user.open("x.pdparams")
    dialog = export_dialog(user, "Everything", "PyTorch")
    user.wait(lambda: "learning rate" in dialog.problem.message.text())
    user.type_into(dialog.problem.findChild(QLineEdit), "3e-4")
    export(user, dialog)
    assert torch.load("x.pth")["optimizer"]["param_groups"][0]["lr"] == 3e-4


def test_a_choice_between_models_is_a_button_for_each(user):
    ema = Small().state_dict()
    torch.save({"model": Small().state_dict(), "ema": ema}, "two.pth")
    user.open("two.pth")
    dialog = export_dialog(user, "float16")
    user.wait(lambda: "2 sets of weights" in dialog.problem.message.text())
    user.press(dialog.problem, "EMA weights")
    export(user, dialog)
    assert torch.equal(torch.load("two_ema_fp16.pth")["head.weight"], ema["head.weight"].half())


def test_a_recipe_is_saved_loaded_and_applied_to_many_files(user):
    for name in ("a.pth", "c.pth"):
        torch.save({"model": Small().state_dict()}, name)
    Path("b.pth").write_text("broken")
    user.open("a.pth")
    dialog = export_dialog(user, "safetensors")
    menu = next(button.menu() for button in dialog.findChildren(QPushButton) if button.text() == "Recipe")
    fill(user, dialog, "drop", "backbone.*")
    user.choose_file("recipe.json")
    user.pick("Save", menu=menu)
    choose(user, dialog, "Paddle")
    user.pick("Load", menu=menu)
    dialog.verify.check.setChecked(False)
    user.choose_file("a.pth", "b.pth", "c.pth")
    user.pick("Apply", menu=menu)
    assert sorted(status[:4] for status in user.finish_jobs()) == ["Done", "Done", "Fail"]
    assert sorted(load_file("c.safetensors")) == ["head.bias", "head.weight"]


def test_a_queued_job_is_cancelled_while_the_window_stays_usable(user):
    torch.save(Small().state_dict(), "in.pth")
    user.open("in.pth")
    go = threading.Event()
    user.window.jobs.queue.submit("earlier", lambda progress: go.wait())
    dialog = export_dialog(user, "Everything")
    user.wait(lambda: dialog.plan)
    user.press(dialog, "Export")
    user.pick("View", "Flat List")
    asked = user.answer("Cancel")
    user.pick("File", "Quit")
    user.press(user.window.jobs, "Cancel")
    go.set()
    assert user.finish_jobs() == ["Cancelled. Nothing was written."]
    assert files_here() == ["in.pth"]
    assert "not finished" in asked[0]
