"""detectron2's checkpoints, whose scheduler is in a hook."""

from tests.training.runs import changed, parts, saved


def test_detectron2_edit_reaches_the_hook():
    model, optimizer, _ = parts()
    trainer = {
        "hooks": {"LRScheduler": {"base_lrs": [0.1, 0.1], "last_epoch": 1}},
        "_trainer": {"optimizer": optimizer},
    }
    assert (
        changed(saved({"model": model, "trainer": trainer}), lr_mult={1: 2})[
            "trainer/hooks/LRScheduler/base_lrs/1"
        ]
        == 0.2
    )
