"""A ResNet's checkpoint with Adam state goes into a wrapped backbone with 37 classes."""

import torch

from tests.gui.fit.models import Classifier, save_trained_resnet
from tests.gui.fit.steps import ACTION, SOURCE, TARGET, answer, fit_dialog, rows, verdict, write


def step(optimizer, features):
    optimizer.zero_grad()
    features.square().mean().backward()
    optimizer.step()


def test_it_loads_strictly_and_resumes(user):
    old_model, old_optimizer = save_trained_resnet("run.pth")
    torch.save(Classifier().state_dict(), "pets.pth")
    dialog = fit_dialog(user, "run.pth", "pets.pth")
    assert rows(user, dialog, SOURCE, 1, TARGET, 3, ACTION)[0] == (
        "fc",
        "100×32",
        "head",
        "37×32",
        "misshapen",
    )
    assert not dialog.export_button.isEnabled()
    answer(user, dialog, "Start afresh")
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
