"""A verdict covers every file of a checkpoint, or names those that it does not."""

import json
import os
import random
import re
import shutil
from pathlib import Path

import paddle
import pytest
import torch
from safetensors.torch import load_file, save_file

import explorer
from tests.layouts import LAYOUTS, saved
from tests.support import RUNS, needs_runs


def copy_of(folder):
    shutil.rmtree("b", ignore_errors=True)
    return Path(shutil.copytree(folder, "b", copy_function=shutil.copyfile))


def noticed(folder):
    try:
        return not explorer.check("b").healthy or not explorer.diff(folder, "b").same
    except explorer.Unreadable:
        return True


def with_bit_flipped(content, at):
    return content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]


def harmed(path, tensors, chance):
    """Each way to spoil one file: None removes it."""
    content = path.read_bytes()
    yield "removed", None
    yield "emptied", b""
    yield "cut", content[: chance.randrange(1, len(content) - 1)]
    yield "zeroed", bytes(len(content))
    yield "overwritten", chance.randbytes(len(content))
    for number, values in enumerate(tensors):
        # Short runs of bytes occur by chance.
        for found in re.finditer(re.escape(values), content) if len(values) >= 12 and any(values) else ():
            yield f"tensor {number} at {found.start()}", with_bit_flipped(content, found.start() + 4)
    if path.suffix in (".json", ".txt"):
        places = [found.start() for found in re.finditer(rb"[a-z2-9]", content)]
        for at in chance.sample(places, min(6, len(places))):
            yield f"byte {at}", with_bit_flipped(content, at)


def stored_values(folder):
    """The bytes of each tensor that the folder, or any file in it, shows."""
    found = set()
    for path in (folder, *folder.rglob("*")):
        try:
            with explorer.open(path) as checkpoint:
                found |= {tensor.numpy().tobytes() for _, tensor in checkpoint.tensors}
        except explorer.Unreadable:
            continue
    return sorted(found)


def assert_all_harm_is_noticed(folder, most=12):
    chance, tensors = random.Random(0), stored_values(folder)
    copy_of(folder)
    assert not noticed(folder)
    for path in sorted(path for path in Path("b").rglob("*") if path.is_file()):
        whole, harms = path.read_bytes(), list(harmed(path, tensors, chance))
        for how, content in harms[:5] + chance.sample(harms[5:], min(most, len(harms) - 5)):
            path.unlink()
            if content is not None:
                path.write_bytes(content)
            assert noticed(folder), f"{path}: {how}"
            path.write_bytes(whole)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_harm_to_any_one_file_or_tensor_is_noticed(layout):
    assert_all_harm_is_noticed(saved(layout))


@needs_runs
@pytest.mark.parametrize(
    "name",
    [
        "fsdp/accelerate/checkpoint_4",
        "fsdp/step4",
        "hf_trainer/adamw_bnb_8bit/checkpoint-4",
        "hf_trainer/zero3_lora/checkpoint-4",
        "diffusers/vae_sharded",
        "quantized/nf4_bf16_storage",
    ],
)
def test_harm_to_any_one_file_of_a_real_trainers_folder_is_noticed(name):
    assert_all_harm_is_noticed(RUNS / name, most=1)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_check_covers_all_of_a_whole_folder(layout, ckpt):
    assert ckpt("check", saved(layout)).out.endswith("No errors.\n")


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_diff_covers_all_of_a_whole_folder(layout, ckpt):
    copy_of(saved(layout))
    assert ckpt("diff", "a", "b").out.startswith("No differences")


@pytest.mark.parametrize(
    "name", ["optimizer.pt", "scheduler.pt", "trainer_state.json", "rng_state.pth", "config.json"]
)
def test_an_unreadable_file_that_a_resume_needs_is_an_error(name):
    (saved("trainer") / name).write_bytes(b"{garbled")
    found = explorer.check("a")
    assert [finding["path"] for finding in found.findings if finding["level"] == "error"] == [name]
    assert [one["path"] for one in found.unread] == [name]


@pytest.mark.parametrize("name", ["optimizer.pt", "scheduler.pt", "trainer_state.json", "model.safetensors"])
def test_a_missing_file_that_a_resume_needs_is_an_error(name):
    (saved("trainer") / name).unlink()
    assert not explorer.check("a").healthy


def test_a_file_of_another_format_is_named_and_is_no_error(ckpt):
    (saved("model") / "model.onnx").write_bytes(b"\x08\x07\x12\x07pytorch")
    said = ckpt("check", "a").out
    assert "No errors" not in said
    assert "model.onnx is an ONNX model" in said


@pytest.mark.parametrize("name", ["optimizer_1.bin", "custom_checkpoint_0.pkl"])
def test_nan_in_any_file_of_the_folder_is_found(name):
    torch.save({"shadow.weight": torch.full([3], torch.nan)}, saved("accelerate") / name)
    errors = [one["path"] for one in explorer.check("a").findings if one["level"] == "error"]
    assert errors == [f"{name}/shadow.weight"]


def test_an_edit_of_an_accelerate_folder_reaches_its_scheduler():
    (saved("accelerate") / "optimizer_1.bin").unlink()
    explorer.edit("a", "b", peak_lr=0.5)
    assert torch.load("b/scheduler.bin")["base_lrs"] == [0.5]


@pytest.fixture
def broken_scheduler():
    (saved("trainer") / "scheduler.pt").write_bytes(b"garbled")


def test_a_folder_with_a_broken_part_is_not_exported(broken_scheduler):
    with pytest.raises(explorer.Unreadable, match=r"scheduler\.pt"):
        explorer.export("a", "out.pth")


def test_no_part_of_a_folder_with_a_broken_part_is_edited(broken_scheduler):
    with pytest.raises(explorer.CheckpointError, match=r"scheduler\.pt"):
        explorer.edit("a/optimizer.pt", "out.pt", peak_lr=1)


def test_salvage_exports_the_rest_and_names_the_broken_part(broken_scheduler):
    report = explorer.export("a", "out.pth", weights_only=True, salvage=True)
    assert "Not read, and so not in the output: scheduler.pt" in " ".join(report.plan.notes)


def test_a_config_that_differs_is_shown_by_its_key():
    (copy_of(saved("adapter")) / "adapter_config.json").write_text('{"lora_alpha": 60}')
    (change,) = explorer.diff("a", "b")["values"]
    assert (change["a"], change["old"], change["new"]) == ("adapter_config.json/lora_alpha", 8, 60)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_config_that_is_only_spelled_differently_is_the_same(encoding):
    path = copy_of(saved("model")) / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()), indent=4), encoding, newline="\r\n")
    assert explorer.diff("a", "b").same


@pytest.mark.parametrize(("change", "same"), [({}, True), ({"metadata": {"total_size": 1}}, False)])
def test_an_index_is_compared_by_what_it_says(change, same):
    shutil.copytree(saved("shards"), "b")
    index = Path("b/model.safetensors.index.json")
    index.write_text(json.dumps(json.loads(index.read_text()) | change, indent=2))
    assert explorer.diff("a", "b").same == same


def test_a_link_to_the_folder_above_is_named_and_not_followed():
    (saved("model") / "run").symlink_to("..")
    assert [one["path"] for one in explorer.check("a")["unread"]] == ["run/"]


def test_metadata_that_differs_is_shown():
    weights = load_file(saved("model") / "model.safetensors")
    save_file(weights, "b.safetensors", {"format": "pt", "note": "second"})
    assert (
        explorer.diff("a/model.safetensors", "b.safetensors")["values"][0]["change"] == '"first" -> "second"'
    )


def test_a_folder_against_a_file_names_what_only_the_folder_has():
    explorer.export(saved("model"), "b.pth")
    found = explorer.diff("a", "b.pth")
    assert found.same
    assert {one["path"] for one in found.unread} == {"config.json", "vocab.txt", "the metadata"}
    assert "No differences" not in found.summary


def test_an_export_of_a_folder_to_a_file_warns_of_what_stays_behind():
    report = explorer.export(saved("model"), "b.pth")
    assert "config.json" in " ".join(report.plan.warnings)


def paddle_pair(folder):
    (saved("paddle", folder) / "scheduler.pdparams").unlink()
    for path in Path(folder).glob("*.pd*"):
        path.rename(path.with_stem("x"))
    return f"{folder}/x.pdparams"


@pytest.fixture
def nan_in_pdopt():
    paddle_pair("a")
    state = paddle.load(str(copy_of("a") / "x.pdopt"))
    state["linear_0.b_0_moment1_0"] *= float("nan")
    paddle.save(state, "b/x.pdopt")


def test_a_pdparams_is_checked_with_its_pdopt(nan_in_pdopt):
    assert not explorer.check("b/x.pdparams").healthy


def test_a_pdparams_is_compared_with_its_pdopt(nan_in_pdopt):
    assert not explorer.diff("a/x.pdparams", "b/x.pdparams").same


@pytest.fixture
def beside_cut_pdopt():
    weights = paddle_pair("a")
    os.truncate("a/x.pdopt", 300)
    return weights


def test_a_cut_pdopt_is_an_error(beside_cut_pdopt):
    assert not explorer.check(beside_cut_pdopt).healthy


def test_a_cut_pdopt_stops_a_conversion(beside_cut_pdopt):
    with pytest.raises(explorer.Refused, match=r"x\.pdopt is cut short"):
        explorer.export(beside_cut_pdopt, "x.pth")


def test_a_cut_pdopt_does_not_stop_a_conversion_of_the_weights(beside_cut_pdopt):
    assert explorer.export(beside_cut_pdopt, "x.pth", weights_only=True).written


def test_history_passes_over_a_checkpoint_with_a_broken_side_file():
    for step in (1, 2):
        saved("trainer", f"run/checkpoint-{step}")
    os.truncate("run/checkpoint-2/rng_state.pth", 100)
    assert explorer.history("run").latest_sound == "checkpoint-1"


def test_the_other_checkpoints_of_a_run_are_named_and_not_read():
    saved("trainer", saved("model") / "checkpoint-1")
    assert [one["path"] for one in explorer.check("a").unread] == ["checkpoint-1/"]


def test_tensors_that_are_only_keys_are_named():
    torch.save({"seen": {torch.ones(2): 1}}, "a.pth")
    assert [one["path"] for one in explorer.check("a.pth").unread] == ["the keys of seen"]


def test_nan_in_a_tensor_that_is_an_attribute_of_another_is_found():
    weight = torch.ones(2)
    weight.main_param = torch.full([2], torch.nan)
    torch.save({"fc.weight": weight}, "a.pth")
    assert "main_param holds 2 NaN" in explorer.check("a.pth").findings[0]["message"]
