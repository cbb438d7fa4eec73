"""An output that ends in a slash is a folder for from_pretrained."""

from pathlib import Path

import paddle
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import explorer
from tests.hugging_face import files_in, language_model, layers, pipeline, read_json, write_json
from tests.layouts import saved

MODEL_FILES = ["config.json", "generation_config.json", "merges.txt", "model.safetensors", "tokenizer.json"]
LORA = "base_model.model.q.lora_A"


def warnings_of(*arguments, **options):
    return " ".join(explorer.export(*arguments, **options).plan.warnings)


def metadata_of(path):
    with safe_open(path, "pt") as opened:
        return opened.metadata()


def test_a_trainers_folder_gives_the_model_without_the_trainers_state():
    explorer.export(saved("trainer"), "out/")
    assert files_in("out") == ["config.json", "model.safetensors", "vocab.txt"]
    assert list(load_file("out/model.safetensors")) == list(load_file("a/model.safetensors"))


@pytest.mark.parametrize("source", ["m", "m/model.safetensors", "m/epoch_3.pth"])
def test_the_config_and_the_tokenizer_are_copied_as_they_are(source):
    language_model("m")
    torch.save({"model": layers(), "epoch": 3}, "m/epoch_3.pth")
    Path("m/notes.txt").write_text("private")
    assert not warnings_of(source, "out/")
    assert files_in("out") == MODEL_FILES
    assert Path("out/config.json").read_bytes() == Path("m/config.json").read_bytes()


def test_a_config_that_lies_there_by_chance_is_not_taken():
    write_json("config.json", {"batch_size": 8})
    torch.save(layers(), "last.pth")
    assert "no config.json" in warnings_of("last.pth", "out/")
    assert files_in("out") == ["model.safetensors"]


def test_a_damaged_config_stops_the_export():
    (language_model("m") / "config.json").write_text('{"model_type": ')
    with pytest.raises(explorer.Unreadable, match=r"config\.json is not valid JSON"):
        explorer.export("m", "out/")


def test_a_cast_reaches_the_config_and_its_sub_configs():
    language_model(
        "m", text_config={"torch_dtype": "float32"}, vision_config={"dtype": None}, mel={"dtype": "int8"}
    )
    explorer.export("m", "out/", dtype="bf16")
    assert read_json("out/config.json") == {
        "model_type": "llama",
        "dtype": "bfloat16",
        "text_config": {"torch_dtype": "bfloat16"},
        "vision_config": {"dtype": None},
        "mel": {"dtype": "int8"},
    }


@pytest.mark.parametrize(("source", "dtype"), [("m", "bfloat16"), ("m/masters.pt", "float32")])
def test_the_config_follows_weights_that_it_was_not_saved_with(source, dtype):
    language_model("m", dtype="bfloat16")
    torch.save(layers(), "m/masters.pt")
    explorer.export(source, "out/")
    assert read_json("out/config.json")["dtype"] == dtype


@pytest.mark.parametrize(("dtype", "stays"), [(None, True), ("float16", False)])
def test_the_quantization_config_goes_with_the_codes(dtype, stays):
    language_model("m", quantization_config={"quant_method": "bitsandbytes", "load_in_8bit": True})
    codes = {
        "a.weight": torch.ones(4, 4, dtype=torch.int8),
        "a.SCB": torch.ones(4),
        "b.weight": torch.ones(4),
    }
    save_file(codes, "m/model.safetensors", {"format": "pt"})
    explorer.export("m", "out/", dtype=dtype)
    assert ("quantization_config" in read_json("out/config.json")) is stays


@pytest.mark.parametrize(
    ("config", "second", "is_written"),
    [
        ({"tie_word_embeddings": True}, "lm_head.weight", False),
        ({"transformers_version": "4.40.0"}, "lm_head.weight", False),
        ({"tie_word_embeddings": False}, "lm_head.weight", True),
        ({"tie_word_embeddings": True}, "mine.weight", True),
    ],
)
def test_only_a_tie_that_transformers_makes_again_is_left_out(config, second, is_written):
    table = torch.ones(4, 4)
    torch.save({second: table, "model.embed_tokens.weight": table}, language_model("m", **config) / "last.pt")
    explorer.export("m/last.pt", "out/", dtype="float16")
    assert (second in load_file("out/model.safetensors")) is is_written


def test_untagged_weights_get_the_tag_that_transformers_wants():
    save_file(layers(), language_model("m") / "model.safetensors")
    explorer.export("m", "out/")
    assert metadata_of("out/model.safetensors") == {"format": "pt"}


@pytest.mark.parametrize("out", ["out/", "adapter_model.safetensors"])
def test_an_adapter_gets_the_names_that_peft_saves(out):
    write_json("run/adapter_config.json", {"peft_type": "LORA"})
    live = {
        f"{LORA}.default.weight": torch.ones(2, 4),
        "base_model.model.q.base_layer.weight": torch.ones(4, 4),
    }
    torch.save(live, "run/gathered.pt")
    written = explorer.export("run/gathered.pt", out, weights_only=True).written[0]
    assert written.name == "adapter_model.safetensors"
    assert list(load_file(written)) == [f"{LORA}.weight"]


def test_an_adapter_is_never_sharded():
    with pytest.raises(explorer.Refused, match="only from one file"):
        explorer.export(saved("adapter"), "out/", max_shard_size=8)


def test_a_model_is_not_put_beside_an_adapter():
    with pytest.raises(explorer.Refused, match="holds an adapter"):
        explorer.export(language_model("m"), f"{saved('adapter')}/", force=True)


@pytest.mark.parametrize("out", ["out/", "out.safetensors"])
def test_a_loras_alpha_survives_the_export_of_its_checkpoint(out):
    folder = saved("trainer")
    (folder / "model.safetensors").unlink()
    save_file(layers(), folder / "pytorch_lora_weights.safetensors", {"lora_adapter_metadata": "{}"})
    assert "lora_adapter_metadata" in metadata_of(explorer.export(folder, out, weights_only=True).written[0])


@pytest.mark.parametrize(
    ("options", "warning"),
    [
        ({"rename": {"layer0.": "first."}}, "their new ones: layer0.weight"),
        ({"drop": "layer1.*"}, "afresh: layer1.weight"),
        ({"layout": "paddle", "layer": {"*": "linear"}}, "laid out for paddle"),
    ],
)
def test_it_says_what_will_not_load(options, warning):
    assert warning in warnings_of(language_model("m"), "out/", **options)


def test_paddlenlp_gets_safetensors_as_it_writes_them_itself():
    write_json("m/config.json", {"model_type": "bert", "dtype": "float32"})
    paddle.save(paddle.nn.Sequential(paddle.nn.Linear(3, 4)).state_dict(), "m/model_state.pdparams")
    explorer.export("m", "out/", dtype="bfloat16")
    assert metadata_of("out/model.safetensors")["format"] == "np"
    assert load_file("out/model.safetensors")["0.weight"].dtype == torch.uint16
    with explorer.open("out") as again:
        assert (again.format.framework, again["0.weight"].dtype.name) == ("paddle", "bfloat16")


def test_a_pipeline_is_written_whole_under_the_plain_names():
    explorer.export(pipeline("p", "fp16"), "out/")
    assert files_in("out") == [
        "model_index.json",
        "scheduler/scheduler_config.json",
        "text_encoder/config.json",
        "text_encoder/model.safetensors",
        "tokenizer/vocab.json",
        "unet/config.json",
        "unet/diffusion_pytorch_model.safetensors",
    ]


def test_a_model_that_is_picked_from_a_pipeline_gets_its_own_config():
    explorer.export(pipeline("p"), "out/", pick="unet", to="torch")
    assert files_in("out") == ["config.json", "diffusion_pytorch_model.bin"]


def test_a_model_that_is_dropped_leaves_the_pipelines_index():
    explorer.export(pipeline("p"), "out/", drop="text_encoder")
    assert read_json("out/model_index.json")["text_encoder"] == [None, None]


def test_old_shards_of_every_model_go_only_with_force():
    Path("out").mkdir()
    explorer.export(pipeline("p"), "out/", max_shard_size=300)
    with pytest.raises(explorer.Refused, match="exists already"):
        explorer.export("p", "out/")
    explorer.export("p", "out/", force=True)
    assert not [name for name in files_in("out") if "-of-" in name or ".index." in name]


def test_a_config_is_not_replaced_unasked():
    write_json("out/config.json", {})
    with pytest.raises(explorer.Refused, match=r"config\.json exists already"):
        explorer.export(language_model("m"), "out/")


def test_another_models_tokenizer_in_the_folder_is_pointed_out():
    write_json("out/added_tokens.json", {})
    assert "added_tokens.json" in warnings_of(language_model("m"), "out/")


def test_a_model_can_be_cast_in_place():
    explorer.export(language_model("m"), "m/", dtype="float16", force=True)
    assert files_in("m") == MODEL_FILES
    assert read_json("m/config.json")["dtype"] == "float16"


@pytest.mark.parametrize(
    ("out", "options"),
    [("there", {}), ("new", {"max_shard_size": "1GB"}), (Path("new"), {"model_folder": True})],
)
def test_the_slash_can_be_left_out(out, options):
    Path("there").mkdir()
    explorer.export(language_model("m"), out, **options)
    assert files_in(out) == MODEL_FILES


@pytest.mark.parametrize("out", ["all", "all/{stem}/"])
def test_a_recipe_gives_each_source_a_folder(out, ckpt):
    Path("all").mkdir()
    ckpt("export", language_model("a"), "-o", "first/", "--save-recipe", "recipe.json")
    ckpt("export", "a", language_model("b"), "-o", out, "--recipe", "recipe.json")
    assert files_in("all/a") == files_in("all/b") == MODEL_FILES


def test_a_dry_run_lists_every_file_and_writes_none(ckpt):
    document = ckpt("export", language_model("m"), "-o", "out/", "--dry-run", "--json").json
    assert sorted(Path(name).name for name in document["files"]) == MODEL_FILES
    assert not Path("out").exists()


def test_a_format_that_no_loader_reads_is_refused():
    with pytest.raises(explorer.Refused, match="does not load"):
        explorer.export(language_model("m"), "out/", to="npz")
