"""A ResNet's checkpoint with Adam state goes into a wrapped backbone with 37 classes."""

import shlex
from pathlib import Path

import pytest
import torch
from PySide6.QtWidgets import QApplication

from tests.gui.fit.models import Classifier, save_trained_resnet
from tests.gui.fit.steps import ACTION, SOURCE, TARGET, answer, fit_dialog, rows, settled, verdict, write


@pytest.fixture
def trained():
    torch.save(Classifier().state_dict(), "pets.pth")
    return save_trained_resnet("run.pth")


def with_fresh_head(user):
    dialog = fit_dialog(user, "run.pth", "pets.pth")
    answer(user, dialog, "template's")
    return dialog


def step(optimizer, features):
    optimizer.zero_grad()
    features.square().mean().backward()
    optimizer.step()


def test_it_loads_strictly_and_resumes(user, trained):
    old_model, old_optimizer = trained
    dialog = with_fresh_head(user)
    assert verdict(dialog) == "It will load strictly into the model in pets.pth."
    write(user, dialog)

    saved, model = torch.load("run_fitted.pth"), Classifier()
    model.load_state_dict(saved["model"], strict=True)
    optimizer = torch.optim.Adam(model.parameters())
    optimizer.load_state_dict(saved["optimizer"])
    assert saved["epoch"] == 2
    assert torch.equal(model.head.weight, torch.load("pets.pth")["head.weight"])

    # The backbone takes the very step that the old run would have taken.
    images = torch.randn(4, 3, 32, 32)
    step(old_optimizer, old_model.features(images))
    step(optimizer, model.backbone(images))
    for key, value in model.backbone.state_dict().items():
        assert torch.equal(value, old_model.state_dict()[key]), key
    step(optimizer, model(images))
    assert optimizer.state[model.head.weight]["step"] == 1
    assert optimizer.state[model.backbone.conv1.weight]["step"] == 4


def test_the_head_comes_first_and_blocks_the_export(user, trained):
    dialog = fit_dialog(user, "run.pth", "pets.pth")
    assert rows(user, dialog, SOURCE, 1, TARGET, 3, ACTION)[0] == (
        "fc",
        "100×32",
        "head",
        "37×32",
        "misshapen",
    )
    assert verdict(dialog).startswith("1 question stands in the way")
    assert not dialog.export_button.isEnabled()


def test_the_optimizer_stays_behind_when_it_is_unticked(user, trained):
    dialog = with_fresh_head(user)
    user.press(dialog, "Take the optimizer along")
    write(user, settled(user, dialog))
    assert list(torch.load("run_fitted.pth")) == list(Classifier().state_dict())


def test_the_copied_command_writes_the_same_file(user, trained, ckpt):
    dialog = with_fresh_head(user)
    dialog.verify.check.setChecked(False)
    user.press(dialog, "Copy as command")
    ckpt(*shlex.split(QApplication.clipboard().text())[1:])
    copied = Path("run_fitted.pth").read_bytes()
    asked = user.answer("Replace")
    write(user, dialog)
    assert "exists already" in asked[0]
    assert Path("run_fitted.pth").read_bytes() == copied


def test_the_recipe_serves_a_deeper_model_of_the_family(user, trained):
    dialog = with_fresh_head(user)
    user.choose_file("recipe.json")
    user.pick("Save", menu=dialog.recipe.menu())
    user.wait(Path("recipe.json").exists)
    dialog.reject()

    deeper, _ = save_trained_resnet("deep.pth", depth=3)
    torch.save(Classifier(depth=3).state_dict(), "deep_pets.pth")
    dialog = fit_dialog(user, "deep.pth", "deep_pets.pth")
    user.choose_file("recipe.json")
    user.pick("Load", menu=dialog.recipe.menu())
    write(user, settled(user, dialog))
    model = Classifier(depth=3)
    model.load_state_dict(torch.load("deep_fitted.pth")["model"], strict=True)
    assert torch.equal(model.backbone.layer4[2].conv2.weight, deeper.layer4[2].conv2.weight)
