"""A folder of PaddleNLP's Trainer is one checkpoint, in each of its forms."""

import json
import shutil
from pathlib import Path

import numpy as np
import paddle
import pytest
import torch
from safetensors.numpy import load_file

import explorer
from explorer.edits.casting import CastWeights
from explorer.edits.renaming import Rename
from explorer.edits.shaping import Drop
from tests.paddle_runs import masters_of, nlp_folder, saved_with
from tests.training.runs import names_in

each_form = pytest.mark.parametrize("form", ["plain", "unified", "shards"])
FOLDER = Path("checkpoint-2")
KEYS = ["fc1.bias", "fc1.weight", "fc2.bias", "fc2.weight", "norm.bias", "norm.weight"]


@each_form
def test_it_opens_with_its_step_and_every_parameter_named(form):
    nlp_folder(form=form)
    info = explorer.info(FOLDER)
    assert (info["layout"], info["step"], info["parameters"]) == ("PaddleNLP", 2, 84)
    assert sorted(names_in(FOLDER)) == KEYS


@each_form
def test_check_says_that_it_resumes(ckpt, form):
    nlp_folder(form=form)
    assert "Will it resume? Yes." in ckpt("check", FOLDER).out


@pytest.mark.parametrize("form", ["unified", "shards"])
def test_each_form_has_the_tensors_of_the_plain_one(form):
    nlp_folder("plain")
    nlp_folder("other", form, ranks=3)
    hashes = [
        sorted(one["sha256"] for one in explorer.info(path, sha256=True)["tensors"])
        for path in ("plain", "other")
    ]
    assert hashes[0] == hashes[1]


@pytest.mark.parametrize(
    ("form", "file"),
    [
        ("plain", "optimizer.pdopt"),
        ("plain", "scheduler.pdparams"),
        ("plain", "trainer_state.json"),
        ("unified", "optimizer.safetensors.index.json"),
        ("unified", "optimizer-00002-of-00002.safetensors"),
        ("unified", "master_weights.safetensors.index.json"),
        ("shards", "optimizer.shard00.pdopt"),
        ("shards", "optimizer.shard01.pdopt"),
    ],
)
@pytest.mark.parametrize("is_cut", [False, True])
def test_check_names_a_file_that_a_resume_needs(ckpt, form, file, is_cut):
    nlp_folder(form=form, dtype="bfloat16")
    path = FOLDER / file
    if is_cut:
        path.write_bytes(path.read_bytes()[:30])
    else:
        path.unlink()
    assert file in ckpt("check", FOLDER, status=1).out


@each_form
def test_an_optimizer_from_a_later_save_is_an_error(ckpt, form):
    nlp_folder(form=form)
    nlp_folder("later", form, steps=4)
    for path in Path("later").glob("optimizer*"):
        shutil.copy(path, FOLDER)
    assert "The optimizer is at step 4." in ckpt("check", FOLDER, status=1).out


def test_sharding_ranks_from_different_steps_are_an_error(ckpt):
    nlp_folder(form="shards")
    share = paddle.load(str(FOLDER / "optimizer.shard01.pdopt"))
    share["LR_Scheduler"]["last_epoch"] = 7
    paddle.save(share, str(FOLDER / "optimizer.shard01.pdopt"))
    assert "from different saves" in ckpt("check", FOLDER, status=1).out


@pytest.mark.parametrize(
    ("ranks", "argument"), [("tp0{}", "tensor_parallel"), ("pp0{}", "pipeline_parallel")]
)
def test_weights_that_each_rank_saved_for_itself_are_refused_by_name(ckpt, ranks, argument):
    nlp_folder()
    for rank in (0, 1):
        shutil.copy(FOLDER / "model_state.pdparams", FOLDER / f"model_state.{ranks.format(rank)}.pdparams")
    (FOLDER / "model_state.pdparams").unlink()
    assert argument in ckpt("info", FOLDER, status=2).err
    assert (
        "Open its folder"
        in ckpt("export", FOLDER / f"model_state.{ranks.format(0)}.pdparams", "-o", "x.pth", status=2).err
    )


@pytest.mark.parametrize("ranks", ["tp", "shard"])
def test_whole_weights_open_beside_an_optimizer_that_cannot_be_joined(ckpt, ranks):
    nlp_folder()
    shutil.copy(FOLDER / "optimizer.pdopt", FOLDER / f"optimizer.{ranks}00.pdopt")
    (FOLDER / "optimizer.pdopt").rename(FOLDER / f"optimizer.{ranks}01.pdopt")
    assert "unified_checkpoint=True" in ckpt("info", FOLDER).out
    assert "Will it resume? Not known." in ckpt("check", FOLDER).out


def test_unified_weights_have_paddles_layout_without_their_optimizer_too():
    model, _ = nlp_folder(form="unified", dtype="bfloat16")
    for path in [*FOLDER.glob("optimizer*"), *FOLDER.glob("master*"), FOLDER / "scheduler.pdparams"]:
        path.unlink()
    for source in (FOLDER, FOLDER / "model.safetensors.index.json"):
        explorer.export(source, "out.pth", weights_only=True, force=True)
        weight = torch.load("out.pth")["fc2.weight"]
        assert weight.dtype == torch.bfloat16
        assert np.array_equal(weight.float(), model.fc2.weight.astype("float32").numpy().T)


@each_form
@pytest.mark.parametrize("weights_only", [False, True])
def test_its_master_weights_become_torchs_weights(form, weights_only):
    masters = masters_of(*nlp_folder(form=form, dtype="bfloat16"))
    explorer.export(FOLDER, "out.pth", weights_only=weights_only, rename={"fc2.": "head."})
    saved = torch.load("out.pth")
    assert np.array_equal((saved if weights_only else saved["model"])["head.weight"], masters["fc2.weight"].T)


def test_a_conversion_keeps_the_step():
    nlp_folder()
    explorer.export(FOLDER, "out.pth")
    assert explorer.info("out.pth")["step"] == 2


@each_form
def test_torch_takes_the_step_that_paddle_would(form):
    theirs, optimizer = nlp_folder(form=form)
    report = explorer.export(FOLDER, "out.pth")
    layers = {"fc1": torch.nn.Linear(4, 6), "norm": torch.nn.LayerNorm(6), "fc2": torch.nn.Linear(6, 6)}
    ours = torch.nn.ModuleDict(layers)
    exec(report.plan.code, scope := {"torch": torch, "model": ours})
    ours.fc2(ours.norm(ours.fc1(torch.ones(2, 4)))).square().sum().backward()
    scope["optimizer"].step()
    theirs(paddle.ones([2, 4])).square().sum().backward()
    optimizer.step()
    for key, value in theirs.state_dict().items():
        assert ours.state_dict()[key].numpy() == pytest.approx(value.numpy().T, abs=1e-6)


@each_form
@pytest.mark.parametrize(
    ("edit", "argument"),
    [
        ({"lr_now": 0.00125}, "--learning_rate 0.005"),
        ({"peak_lr": 0.02}, "--learning_rate 0.02"),
        ({"base_decay": 0.2}, "--weight_decay 0.2"),
        ({"set": {"betas": "0.8,0.9"}}, "--adam_beta1 0.8 --adam_beta2 0.9"),
    ],
)
def test_a_setting_is_refused_with_the_argument_that_changes_it(form, edit, argument):
    nlp_folder(form=form)
    with pytest.raises(explorer.WouldNotHold) as refusal:
        explorer.edit(FOLDER, "out", **edit)
    assert refusal.value.code == argument


def test_the_optimizers_copy_of_the_schedule_is_not_edited_in_vain():
    nlp_folder()
    with pytest.raises(explorer.Refused, match=r"Set scheduler\.pdparams/last_epoch instead"):
        explorer.edit(FOLDER, "out", set={"optimizer.pdopt/LR_Scheduler/last_epoch": 0})


def test_a_reset_goes_to_the_rank_that_has_the_parameter():
    nlp_folder(form="shards", ranks=3)
    explorer.edit(FOLDER, "out", reset_momentum="fc1.bias")
    assert not paddle.load("out/optimizer.shard01.pdopt")["linear_0.b_0_moment1_0"].numpy().any()
    assert (
        Path("out/optimizer.shard00.pdopt").read_bytes() == (FOLDER / "optimizer.shard00.pdopt").read_bytes()
    )


def unified_keys(stem):
    listed = json.loads(Path(f"out/{stem}.safetensors.index.json").read_text())["weight_map"]
    held = {key: path.name for path in Path("out").glob(f"{stem}-*") for key in load_file(path)}
    assert held == listed
    return {key.partition("/")[0] for key in held}


@pytest.mark.parametrize("stem", ["model", "optimizer", "master_weights"])
def test_renames_and_drops_reach_every_shard_and_index_of_a_unified_checkpoint(stem):
    nlp_folder(form="unified", dtype="bfloat16")
    saved_with(FOLDER, "out", Rename((("fc1.", "stem."),)), Drop(("norm.*",)))
    assert unified_keys(stem) == {"stem.weight", "stem.bias", "fc2.weight", "fc2.bias"}


def test_bfloat16_goes_back_as_the_uint16_that_paddlenlp_loads():
    nlp_folder(form="unified")
    saved_with(FOLDER, "out", CastWeights("bfloat16"))
    assert load_file("out/model-00001-of-00002.safetensors")["fc1.weight"].dtype == np.uint16


def test_sharded_weights_name_the_optimizer_from_all_their_tables():
    model, _ = nlp_folder()
    (FOLDER / "model_state.pdparams").unlink()
    weight_map = {key: f"model_state-0000{at % 2 + 1}-of-00002.pdparams" for at, key in enumerate(KEYS)}
    for name in set(weight_map.values()):
        paddle.save(
            {key: model.state_dict()[key] for key in KEYS if weight_map[key] == name}, str(FOLDER / name)
        )
    (FOLDER / "model_state.pdparams.index.json").write_text(json.dumps({"weight_map": weight_map}))
    assert sorted(names_in(FOLDER)) == KEYS


def test_a_lone_optimizer_finds_its_weights():
    nlp_folder()
    assert sorted(names_in(FOLDER / "optimizer.pdopt")) == KEYS
