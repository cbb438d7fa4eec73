"""A trainer that would overwrite a new rate refuses it, with code that works."""

from pathlib import Path

import pytest

import explorer
from tests.support import files_here, save_run
from tests.training.runs import adamw_run, changed, parts, saved, verdicts


def test_ultralytics_rate_is_refused_with_code():
    with pytest.raises(explorer.WouldNotHold, match="lr0="):
        changed(saved({"model": None, "ema": None, "optimizer": parts()[1], "train_args": {}}), base_lr=0.01)
    assert files_here() == ["in.pth"]


def test_the_code_offered_for_a_nanogpt_loop_gives_the_multiplier():
    model, optimizer, _ = adamw_run()
    with pytest.raises(explorer.WouldNotHold, match="nanoGPT") as refusal:
        verdicts(save_run("in.pt", model, optimizer, model_args={}, iter_num=3), lr_mult={0: 0.5})
    exec(refusal.value.code, {"optimizer": optimizer})
    assert [group["lr"] for group in optimizer.param_groups] == [0.05, 0.1]


@pytest.mark.parametrize(
    ("beside", "advice"),
    [
        ({"optimizer_history": [{}]}, "--lr multiplied by 0.1"),
        ({"ds_version": "0.20", "ds_config": {"scheduler": {"type": "WarmupLR"}}}, "warmup_max_lr"),
        (
            {"state_dict": {}, "meta": {"config": "lr_config = dict(\n    policy='OneCycle', max_lr=0.1)\n"}},
            "max_lr",
        ),
    ],
)
def test_a_trainer_that_takes_its_rates_from_its_config_is_refused(beside, advice):
    with pytest.raises(explorer.WouldNotHold, match=advice):
        verdicts(save_run("in.pth", *adamw_run(), **beside), lr_now=0.01)
    assert not Path("out.pth").exists()
