"""Pipelines, their models' variants, and the checkpoints that accelerate saves for a script."""

import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file

import explorer
from explorer.edits.apply import apply_edits
from explorer.edits.shaping import Drop
from explorer.output.saving.edits import plan_save
from explorer.output.write.engine import execute
from tests.hugging_face import diffusion_model, layers, pipeline, read_json, scheduled_run, write_json

UNET = "unet/diffusion_pytorch_model.safetensors"


def first_value(path, key="layer0.weight"):
    with explorer.open(path) as opened:
        return opened[key].numpy()[0, 0]


@pytest.mark.parametrize("named", ["p", "p/model_index.json"])
def test_a_pipeline_has_a_branch_for_each_model(named):
    pipeline("p")
    with explorer.open(named) as opened:
        assert list(opened.root) == ["text_encoder", "unet"]
        assert not opened.unread


@pytest.mark.parametrize(("variants", "value"), [(("", "fp16"), 0), (("fp16",), 4), (("non_ema", ""), 0)])
def test_the_plain_weights_are_taken_or_else_the_only_variant(variants, value):
    pipeline("p", *variants)
    assert first_value("p", "unet/layer0.weight") == value
    assert first_value("p/unet") == value


def test_the_other_variants_are_named():
    with explorer.open(pipeline("p", "", "fp16")) as opened:
        (other,) = opened.unread
    assert other.name == "unet/diffusion_pytorch_model.fp16.safetensors"
    assert "fp16 variant" in other.reason


@pytest.mark.parametrize(
    ("named", "answer"), [("p", "model_index.ema.json"), ("p/unet", "model.ema.safetensors")]
)
def test_several_variants_without_plain_weights_are_asked_about(named, answer):
    pipeline("p", "fp16", "ema")
    with pytest.raises(explorer.Unreadable, match=answer):
        explorer.open(named)


def test_a_pipeline_opens_in_the_variant_that_is_named():
    pipeline("p", "", "fp16", "ema")
    assert first_value("p/model_index.ema.json", "unet/layer0.weight") == 3
    assert first_value("p/model_index.ema.json", "text_encoder/layer0.weight") == 7


def test_a_variant_that_no_model_has_is_refused():
    with pytest.raises(explorer.Unreadable, match="has no bf16 variant"):
        explorer.open(pipeline("p") / "model_index.bf16.json")


@pytest.mark.parametrize(
    ("shard", "index"),
    [
        ("diffusion_pytorch_model.fp16-0000{}-of-00003.safetensors", "index.fp16.json"),
        ("diffusion_pytorch_model-0000{}-of-00003.fp16.safetensors", "fp16.index.json"),
    ],
)
def test_a_variant_may_be_sharded(shard, index):
    names = {key: shard.format(number) for number, key in enumerate(layers(), 1)}
    write_json(f"m/diffusion_pytorch_model.safetensors.{index}", {"weight_map": names})
    for key, tensor in layers().items():
        save_file({key: tensor}, Path("m", names[key]))
    with explorer.open("m") as opened:
        assert list(opened) == list(layers())


@pytest.mark.parametrize(
    "damage",
    [lambda: shutil.rmtree("p/unet"), Path("p", UNET).unlink, lambda: Path("p", UNET).write_bytes(b"")],
)
def test_a_pipeline_that_has_lost_a_model_fails_its_check(damage, ckpt):
    pipeline("p")
    damage()
    assert "unet" in ckpt("check", "p", status=1).out


@pytest.mark.parametrize("name", ["../outside", "a/b"])
def test_an_index_names_only_its_own_subfolders(name):
    pipeline("p")
    diffusion_model("outside")
    write_json("p/model_index.json", read_json("p/model_index.json") | {name: ["diffusers", "UNet2DModel"]})
    with pytest.raises(explorer.Unreadable, match=r"outside its own folder|no subfolder"):
        explorer.open("p")


def test_an_edited_pipeline_differs_only_by_the_edit():
    with explorer.open(pipeline("p")) as opened:
        execute(
            plan_save(apply_edits(opened, [Drop(("unet/layer2.weight",))]), Path("edited")),
            explorer.Progress(),
        )
    with explorer.open("edited") as edited:
        assert list(edited.root["unet"]) == ["layer0.weight", "layer1.weight"]
    assert Path("edited/tokenizer/vocab.json").exists()


def test_a_scripts_checkpoint_has_its_models_and_its_optimizer():
    _, optimizer, scheduler = scheduled_run()
    for name in ("unet", "unet_ema"):
        diffusion_model(f"checkpoint-5/{name}")
    torch.save(optimizer.state_dict(), "checkpoint-5/optimizer.bin")
    torch.save(scheduler.state_dict(), "checkpoint-5/scheduler.bin")
    explorer.edit("checkpoint-5", "edited", peak_lr=0.5)
    with explorer.open("edited") as edited:
        assert list(edited.root) == ["unet", "unet_ema", "optimizer.bin", "scheduler.bin"]
        assert edited["scheduler.bin/base_lrs"] == [0.5, 0.5]


def test_an_edit_reaches_a_scheduler_that_was_registered_as_an_object():
    model, optimizer, scheduler = scheduled_run()
    Path("state").mkdir()
    save_file(model.state_dict(), "state/model.safetensors")
    torch.save(optimizer.state_dict(), "state/optimizer.bin")
    torch.save({"epoch": 1}, "state/custom_checkpoint_0.pkl")
    torch.save(scheduler.state_dict(), "state/custom_checkpoint_1.pkl")
    explorer.edit("state", "edited", peak_lr=0.5)
    assert torch.load("edited/custom_checkpoint_1.pkl")["base_lrs"] == [0.5, 0.5]


def test_a_scheduler_that_was_saved_twice_is_edited_in_both_files():
    _, optimizer, scheduler = scheduled_run()
    diffusion_model("state/unet")
    torch.save(optimizer.state_dict(), "state/optimizer.bin")
    for name in ("scheduler.bin", "custom_checkpoint_0.pkl"):
        torch.save(scheduler.state_dict(), f"state/{name}")
    explorer.edit("state", "edited", set={"last_epoch": 9})
    assert torch.load("edited/scheduler.bin")["last_epoch"] == 9
    assert torch.load("edited/custom_checkpoint_0.pkl")["last_epoch"] == 9


def test_a_scripts_checkpoint_with_only_its_average_fails_its_check(ckpt):
    diffusion_model("checkpoint-5/unet_ema")
    write_json("checkpoint-5/unet/config.json", {})
    torch.save(scheduled_run()[1].state_dict(), "checkpoint-5/optimizer.bin")
    assert UNET in ckpt("check", "checkpoint-5", status=1).out
