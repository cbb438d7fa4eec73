"""timm's checkpoints, whose rates go by lr_scale."""

import argparse

from tests.support import save_run
from tests.training.runs import adamw_run, changed, holds, parts, saved


def test_timm_edit_goes_through_lr_scale():
    model, optimizer, _ = parts()
    root = {
        "epoch": 1,
        "arch": "x",
        "version": 2,
        "state_dict": model,
        "optimizer": optimizer,
        "args": argparse.Namespace(),
    }
    assert changed(saved(root), lr_mult={1: 2}) == {
        "optimizer/param_groups/1/lr": 0.1,
        "optimizer/param_groups/1/lr_scale": 2,
    }


def test_a_script_with_lr_scale_is_not_taken_for_timm():
    assert holds(save_run("in.pth", *adamw_run(lr_scale=1.0)), lr_mult={1: 2}) == ["depends"]
