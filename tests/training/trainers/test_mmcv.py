"""mmcv's checkpoints, which hold a config and no scheduler."""

import pytest
import torch

from tests.training.runs import adamw_run, changed, holds, parts, saved, stepped


def test_mmcv_edit_reaches_initial_lr():
    model, optimizer, _ = parts()
    found = changed(
        saved({"meta": {"epoch": 1}, "state_dict": model, "optimizer": optimizer}), lr_mult={1: 2}
    )
    assert found == {"optimizer/param_groups/1/lr": 0.1, "optimizer/param_groups/1/initial_lr": 0.2}


@pytest.mark.parametrize(
    ("meta", "expected"),
    [
        ({"epoch": 1}, "depends"),
        ({"mmcv_version": "1.5"}, "depends"),
        ({"mmcv_version": "1.5", "config": "lr_config = dict(policy='step', step=[3])"}, "yes"),
        ({"mmcv_version": "1.5", "config": "lr_config = dict(policy='poly', min_lr=0.0)"}, "yes"),
        (
            {"mmcv_version": "1.5", "config": "lr_config = dict(policy='poly', min_lr=0.0001)"},
            "approximately",
        ),
    ],
)
def test_mmcv_holds_as_far_as_its_saved_config_shows(meta, expected):
    model, optimizer, _ = adamw_run(stepped)
    torch.save(
        {"meta": meta, "state_dict": model.state_dict(), "optimizer": optimizer.state_dict()}, "in.pth"
    )
    assert holds("in.pth", lr_mult={1: 2}) == [expected]
