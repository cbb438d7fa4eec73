"""What tabs and headlines call a checkpoint."""

import random
from pathlib import Path

import pytest

from explorer.core.paths import as_location
from explorer.core.run_names import distinct_names, run_name, short_names


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("/m/SmolLM2-135M/model.safetensors", "SmolLM2-135M"),
        ("/m/llama/pytorch_model.bin.index.json", "llama"),
        ("/m/resnet50-0676ba61.pth", "resnet50-0676ba61.pth"),
        ("/m/mnist/checkpoints/epoch=3-step=40.ckpt", "mnist/epoch=3-step=40.ckpt"),
        ("/m/mnist/checkpoints", "mnist"),
        ("/m/tuned/checkpoint-500/adapter_model.safetensors", "tuned/checkpoint-500"),
        ("/m/tuned/checkpoint-500/optimizer.pt", "tuned/checkpoint-500/optimizer.pt"),
        ("/m/train2/weights/best.pt", "train2/best.pt"),
        (f"/hub/models--google--t5-small/snapshots/{'a' * 40}/model.safetensors", "t5-small"),
        ("/m/Downloads/model.safetensors", "model.safetensors"),
        ("https://me:secret@example.org/google/t5/resolve/main/model.safetensors?token=1", "t5"),
    ],
)
def test_a_checkpoint_is_named_for_its_run(path, name):
    assert run_name(as_location(path)) == name


@pytest.mark.parametrize(
    ("a", "b", "names"),
    [
        ("/m/base/model.safetensors", "/m/tuned/model.safetensors", ["base", "tuned"]),
        ("/m/run/epoch_1.pth", "/m/run/epoch_2.pth", ["epoch_1", "epoch_2"]),
        ("/m/a/last.pt", "/m/b/last.pt", ["a/last", "b/last"]),
        ("/m/run/model.pt", "/m/run/model.pdparams", ["model.pt", "model.pdparams"]),
    ],
)
def test_a_pair_is_named_by_what_tells_it_apart(a, b, names):
    assert short_names([Path(a), Path(b)]) == names


def test_different_paths_never_share_a_name():
    chance = random.Random(0)
    folders, files = ["a", "b", "weights", "checkpoint-1"], ["model.pt", "model.bin", "last.pt", "x.pt", "a"]
    for _ in range(300):
        paths = [
            Path("/", *chance.choices(folders, k=chance.randrange(4)), chance.choice(files)) for _ in "abc"
        ]
        assert len(set(distinct_names(paths))) == len(set(paths))
        assert len(set(short_names(paths))) == len(set(paths))
