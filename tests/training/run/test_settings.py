"""Configs, training arguments and metadata, as a listing gives them."""

import argparse
import enum
import json
import os
import zipfile
from pathlib import Path, PurePosixPath

import pytest
import torch
from safetensors.torch import save_file

import explorer
from explorer.training.run.settings import CONFIG, settings_in

TOKEN = "hf_" + "a" * 34


class Schedule(enum.StrEnum):
    LINEAR = "linear"
    COSINE = "cosine"


def save_model(name="model.safetensors", metadata=None, folder="run", **config):
    Path(folder).mkdir(exist_ok=True)
    save_file({"fc.weight": torch.ones(2, 3)}, Path(folder, name), metadata)
    Path(folder, CONFIG).write_text(json.dumps({"hidden_size": 3, **config}))
    return Path(folder, name)


def save_arguments(folder="run", **arguments):
    save_model(folder=folder)
    torch.save(argparse.Namespace(**arguments), Path(folder, "training_args.bin"))
    return folder


def arguments_of(folder):
    return explorer.info(folder).settings["training_args.bin"]


def test_a_folders_config_is_listed_but_is_not_in_the_tree():
    save_model()
    assert explorer.info("run").settings == {CONFIG: {"hidden_size": 3}}
    assert list(explorer.open("run").root) == ["fc.weight"]


@pytest.mark.parametrize(
    "name",
    ["model.safetensors", "model-00001-of-00002.safetensors", "diffusion_pytorch_model.fp16.safetensors"],
)
def test_a_file_with_a_librarys_name_has_the_config_beside_it(name):
    assert settings_in(explorer.open(save_model(name)), CONFIG) == {"hidden_size": 3}


@pytest.mark.parametrize("name", ["best.safetensors", "model-best.safetensors", "adapter_model.safetensors"])
def test_any_other_file_does_not_take_the_config_beside_it(name):
    assert explorer.info(save_model(name)).settings == {}


@pytest.mark.parametrize(
    ("saved", "shown"),
    [
        (Schedule.COSINE, "cosine"),
        (torch.device("cpu"), "cpu"),
        (torch.bfloat16, "torch.bfloat16"),
        (PurePosixPath("/runs/a"), "/runs/a"),
        ({"b", "a"}, ["a", "b"]),
        (argparse.Namespace(stage=(1, 2)), {"stage": [1, 2]}),
    ],
)
def test_training_arguments_are_plain_data(saved, shown):
    assert arguments_of(save_arguments(value=saved)) == {"value": shown}


def test_training_arguments_that_are_shown_are_not_called_unread():
    assert explorer.info(save_arguments(seed=1)).unread == []


def test_arguments_that_hold_themselves_are_cut_off():
    loop = {}
    loop["again"] = loop
    assert arguments_of(save_arguments(loop=loop)) == {"loop": {"again": "…"}}


def test_arguments_that_could_run_a_command_are_said_to():
    (note,) = explorer.info(save_arguments(hook=os.system)).notes
    assert note.startswith("training_args.bin names posix.system" if os.name == "posix" else "training_args")


def test_json_in_metadata_is_a_branch_and_other_text_stays_text():
    metadata = {"ss_tags": '{"cat": 2}', "ss_dim": "4", "broken": "{no"}
    found = explorer.info(save_model("lora.safetensors", metadata)).settings
    assert found == {"(metadata)": {"ss_tags": {"cat": 2}, "ss_dim": "4", "broken": "{no"}}


@pytest.mark.parametrize("content", [b"", b'{"a": ', b"\xff\x00\xfe", b"[1]", b"[" * 100_000])
def test_a_damaged_config_is_named_and_the_rest_is_listed(content, ckpt):
    save_model()
    Path("run", CONFIG).write_bytes(content)
    printed = ckpt("info", "run").out
    assert "fc.weight" in printed
    assert f"Not shown:\n  {CONFIG}: {CONFIG} " in printed


def test_a_yaml_config_is_listed():
    save_model()
    Path("run/hparams.yaml").write_text("lr: 0.1\nnet: !new:Net {}\n")
    assert explorer.info("run").settings["hparams.yaml"] == {"lr": 0.1, "net": "<Net>"}


def test_the_config_in_an_archive_is_listed():
    with zipfile.ZipFile("in.zip", "w") as archive:
        archive.write(save_model(), "model.safetensors")
        archive.writestr("model_config.yaml", "lr: 0.1")
    assert explorer.info("in.zip").settings == {"model_config.yaml": {"lr": 0.1}}


def test_a_deeply_nested_config_is_cut_off(ckpt):
    save_model()
    Path("run", CONFIG).write_text('{"a": ' * 600 + '"b"' + "}" * 600)
    assert '{"a": "\\u2026"}' in ckpt("info", "run", "--json").out


def test_a_tokenizer_is_not_read():
    save_model()
    Path("run/tokenizer.json").write_text("not JSON")
    assert explorer.info("run").unread == []


@pytest.mark.parametrize("flags", [(), ("--settings",), ("--json",)])
@pytest.mark.parametrize("path", ["run", "run/training_args.bin"])
def test_secrets_are_not_printed(path, flags, ckpt):
    save_arguments(
        hub_token="sesame", logger={"api_key": "sesame"}, url="https://me:sesame@host", note=f"use {TOKEN}"
    )
    printed = ckpt("info", path, *flags).out
    assert "sesame" not in printed
    assert TOKEN not in printed


def test_a_tokenizers_tokens_are_no_secrets():
    assert arguments_of(save_arguments(eos_token="</s>", hub_token=None)) == {
        "eos_token": "</s>",
        "hub_token": None,
    }


def test_a_listing_gives_the_main_arguments_and_the_flag_gives_all(ckpt):
    others = {f"other_{number}": number for number in range(130)}
    save_arguments(**others, learning_rate=3e-4, weight_decay=0.1, seed=1, fp16=False)
    assert "(134 items)\n    learning_rate=3e-4  weight_decay=0.1  seed=1\n" in ckpt("info", "run").out
    assert "training_args.bin/other_129" in ckpt("info", "run", "--settings").out


def test_a_setting_cannot_steer_the_terminal(ckpt):
    save_model(**{"model_type": "\x1b[2J", "\x1b[1m": "a\nb"})
    assert "\x1b" not in ckpt("info", "run").out + ckpt("info", "run", "--settings").out


def test_a_long_log_takes_one_row(ckpt):
    torch.save({"log_history": [{"loss": 0.5, "step": step} for step in range(500)], "best": 3}, "in.pt")
    assert "500 items, the last with loss=0.5, step=499" in ckpt("info", "in.pt").out


@pytest.mark.parametrize(
    ("target", "advice"), [("config.json/hidden_size", "text editor"), ("learning_rate", "your script")]
)
def test_an_edit_of_a_setting_says_where_to_make_it(target, advice, ckpt):
    save_arguments(learning_rate=0.1)
    assert advice in ckpt("edit", "run", "-o", "out", "--set", f"{target}=1", status=2).err
