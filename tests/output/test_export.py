import json
import shlex
from collections import OrderedDict
from pathlib import Path

import paddle
import pytest
import torch
from safetensors.torch import load_file
from torch import nn

import explorer
from explorer.output.options import ExportOptions
from tests.support import Small, assert_same, files_here, save_run, tagged, train


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.norm, self.head = nn.Embedding(9, 4), nn.BatchNorm1d(4), nn.Linear(4, 9)
        self.head.weight = self.embed.weight
        self.head.bias = nn.Parameter(torch.randn(100_000)[5:14])


def wrapped(model, *names):
    for name in reversed(names):
        model = nn.ModuleDict({name: model})
    return model


@pytest.mark.parametrize(
    "wrappers", [(), ("module",), ("module", "module"), ("_orig_mod", "module"), ("module", "_orig_mod")]
)
def test_clean_weights_load_strictly_on_cpu_compact_and_tied(wrappers):
    model = Tied()
    optimizer = torch.optim.Adam(model.parameters())
    train(model, optimizer)
    with tagged("cuda:0"):
        save_run(
            "in.pth",
            wrapped(model, *wrappers),
            optimizer,
            epoch=3,
            rng=torch.get_rng_state(),
            best={"loss": torch.tensor(1.0)},
        )
    report = explorer.export("in.pth", "clean.pth", weights_only=True)
    assert report.plan.notes == ["Left out: optimizer, epoch, rng, best."]
    for loaded in (torch.load("clean.pth", weights_only=True), torch.load("clean.pth", mmap=True)):
        assert_same(loaded, model.state_dict())
        Tied().load_state_dict(loaded, strict=True)
        assert loaded["head.weight"].data_ptr() == loaded["embed.weight"].data_ptr()
    assert Path("clean.pth").stat().st_size == pytest.approx(report.plan.size, abs=1000)
    assert report.size < 5000


def test_a_whole_pickled_model_gives_its_state_dict():
    model = Tied()
    model.register_buffer("cache", torch.ones(2), persistent=False)
    torch.save({"ema": nn.DataParallel(model), "epoch": 1}, "in.pth")
    explorer.export("in.pth", "out.pth", weights_only=True, drop="norm.bias")
    expected = OrderedDict((key, value) for key, value in model.state_dict().items() if key != "norm.bias")
    assert_same(torch.load("out.pth"), expected)


def test_only_whole_segments_are_wrappers_and_other_exports_keep_them():
    names = ["module.submodule.w", "module.a.module.w", "module.a._orig_mod.b", "module.modules.module"]
    torch.save({name: torch.ones(2) for name in names}, "in.pth")
    explorer.export("in.pth", "clean.pth", weights_only=True)
    explorer.export("in.pth", "same.pth")
    assert list(torch.load("clean.pth")) == ["submodule.w", "a.module.w", "a.b", "modules.module"]
    assert list(torch.load("same.pth")) == names


def test_a_child_called_module_is_asked_about(ckpt):
    torch.save({"module.w": torch.ones(2), "head.w": torch.ones(2)}, "in.pth")
    assert (
        "--strip-prefix or --keep-prefix"
        in ckpt("export", "in.pth", "-o", "out.pth", "--weights-only", status=2).err
    )
    ckpt("export", "in.pth", "-o", "out.pth", "--weights-only", "--keep-prefix")
    assert list(torch.load("out.pth")) == ["module.w", "head.w"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--weights-only", "module.w and w would both be called w"),
        ("--rename v=w", "would both be called w"),
        ("--rename x=y", 'starts with "x"'),
        ("--drop *", "no tensors"),
        ("--drop typo", "matches no weight"),
        ("--pick epoch", "no tensors"),
        ("--pick nowhere", "has nothing at nowhere"),
        ("--dtype int8", "not to int8"),
        ("--dtype float16", "v holds 70000, which is too large for float16"),
        ("--to onnx", "not a format"),
        ("--layer v=linear", "stays in one framework"),
        ("--max-shard-size lots", "not a shard size"),
    ],
)
def test_an_export_that_would_lose_data_is_refused(arguments, cause, ckpt):
    torch.save(
        {"module.w": torch.ones(2), "w": torch.ones(2), "v": torch.tensor([1, 7e4]), "epoch": 1}, "in.pth"
    )
    assert cause in ckpt("export", "in.pth", "-o", "out.pth", *arguments.split(), status=2).err
    assert files_here() == ["in.pth"]


def test_several_models_are_listed_and_one_is_picked(ckpt):
    raw, ema = Small(), Small()
    torch.save({"model": raw.state_dict(), "ema": {"decay": 0.9, "weights": ema.state_dict()}}, "in.pth")
    assert (
        "--pick model or --pick ema/weights"
        in ckpt("export", "in.pth", "-o", "out.pth", "--weights-only", status=2).err
    )
    ckpt("export", "in.pth", "-o", "out.pth", "--weights-only", "--pick", "ema")
    assert_same(torch.load("out.pth"), ema.state_dict())


def test_an_optimizer_alone_has_no_weights_to_export():
    model = Small()
    optimizer = torch.optim.Adam(model.parameters())
    train(model, optimizer)
    torch.save(optimizer.state_dict(), "in.pth")
    with pytest.raises(explorer.Refused, match="holds no model weights"):
        explorer.export("in.pth", "out.pth", weights_only=True)


def test_what_safetensors_cannot_hold_is_listed_before_writing(ckpt):
    model = Tied()
    save_run("in.pth", model, torch.optim.SGD(model.parameters(), 0.1), epoch=3)
    printed = ckpt("export", "in.pth", "-o", "out.SafeTensors").out
    listed = printed[: printed.index("Wrote")]
    assert all(
        lost in listed for lost in ("optimizer, epoch", "_metadata", "model/head.weight = model/embed.weight")
    )
    ckpt("export", "in.pth", "-o", "clean.safetensors", "--weights-only")
    Tied().load_state_dict(load_file("clean.safetensors"), strict=True)
    for value in (torch.ones(2, dtype=torch.complex128), torch.eye(2).to_sparse()):
        torch.save({"w": torch.ones(2), "odd": value}, "odd.pth")
        assert "cannot hold" in ckpt("export", "odd.pth", "-o", "odd.safetensors", status=2).err


def test_dropping_the_head_clears_its_state_and_a_new_head_resumes():
    model = Small()
    optimizer = torch.optim.Adam(model.parameters())
    train(model, optimizer)
    explorer.export(save_run("in.pth", model, optimizer, epoch=3), "out.pth", drop=["head.*", "epoch"])
    saved, wider = torch.load("out.pth"), Small(classes=10)
    assert wider.load_state_dict(saved["model"], strict=False).missing_keys == ["head.weight", "head.bias"]
    resumed = torch.optim.Adam(wider.parameters())
    resumed.load_state_dict(saved["optimizer"])
    train(wider, resumed, 1)
    assert [resumed.state[p]["step"] for p in wider.parameters()] == [3] * 6 + [1] * 2
    assert "epoch" not in saved


def test_renames_reach_metadata_param_names_and_paddles_table():
    model = Small()
    save_run("in.pth", model, torch.optim.SGD(model.named_parameters(), 0.1))
    explorer.export("in.pth", "out.pth", rename={"backbone.": "trunk.net."})
    saved = torch.load("out.pth")
    assert saved["model"]._metadata["trunk.net.1"] == {"version": 2}
    assert "backbone.1" not in saved["model"]._metadata
    assert saved["optimizer"]["param_groups"][0]["param_names"][0] == "trunk.net.0.weight"
    layers = paddle.nn.Sequential(paddle.nn.Linear(2, 3), paddle.nn.Linear(3, 4))
    paddle.save(layers.state_dict(), "in.pdparams")
    explorer.export("in.pdparams", "out.pdparams", rename={"0.": "first."}, keep="0.*")
    assert {key: value.name for key, value in paddle.load("out.pdparams").items()} == {
        "first.weight": layers[0].weight.name,
        "first.bias": layers[0].bias.name,
    }


@pytest.mark.parametrize("target", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize("source", ["float64", "float32", "float16", "bfloat16", "float8_e4m3fn"])
def test_casts_round_as_torch_does_and_leave_the_rest_alone(source, target):
    generator = torch.Generator().manual_seed(0)
    values = torch.randn(50_000, generator=generator, dtype=torch.float64) * 10.0 ** torch.randint(
        -45, 2, (50_000,), generator=generator
    )
    ties = torch.tensor([1 + 2**-8 + 2**-30, 1 + 2**-11 + 2**-30, 1 + 2**-8, -0.0], dtype=torch.float64)
    weight = torch.cat([values, ties, torch.tensor([torch.inf][: source != "float8_e4m3fn"])]).to(
        getattr(torch, source)
    )
    state = {
        "state": {0: {"step": torch.tensor(70_001.0), "exp_avg_sq": torch.full((2,), 1e-20)}},
        "param_groups": [{"params": [0]}],
    }
    torch.save(
        {
            "model": {"a.weight": weight, "b.weight": weight[:], "count": torch.tensor(70_001)},
            "optimizer": state,
        },
        "in.pth",
    )
    explorer.export("in.pth", "out.pth", dtype=target)
    saved = torch.load("out.pth")
    assert_same(saved["model"]["a.weight"], weight.to(getattr(torch, target)))
    assert saved["model"]["a.weight"].data_ptr() == saved["model"]["b.weight"].data_ptr()
    assert_same([saved["model"]["count"], saved["optimizer"]], [torch.tensor(70_001), state])


@pytest.mark.parametrize(
    ("name", "load"), [("model.safetensors", load_file), ("pytorch_model.bin", torch.load)]
)
def test_shards_follow_their_index_and_open_again(name, load):
    model = Small()
    torch.save(model.state_dict(), "in.pth")
    Path("hub").mkdir()
    explorer.export("in.pth", Path("hub", name), max_shard_size="0.2kB")
    index = json.loads(Path("hub", name + ".index.json").read_text())
    assert index["metadata"]["total_size"] == sum(value.nbytes for value in model.state_dict().values())
    assert len(set(index["weight_map"].values())) == 3
    assert_same(
        {key: load(Path("hub", file))[key] for key, file in index["weight_map"].items()},
        dict(model.state_dict()),
    )
    explorer.export("hub", "whole.pth")
    assert_same(torch.load("whole.pth"), dict(model.state_dict()))
    Path("hub", missing := index["weight_map"]["head.bias"]).unlink()
    with pytest.raises(explorer.Unreadable, match=missing):
        explorer.open("hub")


VERSION_1_RECIPE = """{
  "version": 1, "to": "safetensors", "weights_only": true, "pick": "model", "strip_prefix": true,
  "drop": ["head.bias"], "keep": ["*"], "rename": {"head.": "头."}, "dtype": "float16",
  "max_shard_size": "1GB"
}"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_version_1_recipe_applies_to_many_files_and_one_failure_stops_nothing(encoding, ckpt):
    Path("recipe.json").write_text(VERSION_1_RECIPE, encoding, newline="\r\n")
    for name in ("a.pth", "c.pth.tar"):
        torch.save({"model": wrapped(Small(), "module").state_dict()}, name)
    Path("b.pth").write_bytes(b"")
    Path("out").mkdir()
    assert (
        "b.pth is empty"
        in ckpt("export", "a.pth", "b.pth", "c.pth.tar", "-o", "out", "--recipe", "recipe.json", status=2).err
    )
    for name in ("a", "c"):
        loaded = load_file(f"out/{name}.safetensors")
        assert loaded["头.weight"].dtype == torch.float16
        assert "头.bias" not in loaded


def test_saved_recipe_and_copied_command_repeat_the_export(ckpt):
    torch.save({"model": Small().state_dict(), "epoch": 1}, "in.pth")
    options = ExportOptions(
        weights_only=True,
        strip_prefix=False,
        drop=("head.bias",),
        rename={"head.": "it's."},
        dtype="bfloat16",
    )
    ckpt(
        "export",
        "in.pth",
        "-o",
        "a.pth",
        *shlex.split(shlex.join(options.arguments())),
        "--save-recipe",
        "r.json",
    )
    explorer.export("in.pth", "b.pth", recipe="r.json")
    assert Path("a.pth").read_bytes() == Path("b.pth").read_bytes()
    assert "it's.weight" in torch.load("b.pth")


@pytest.mark.parametrize(
    ("recipe", "cause"),
    [
        ('{"version": 1, "weigths_only": true}', "Did you mean weights_only"),
        ('{"version": 1, "drop": 3}', "drop must be a list"),
        ('{"version": 2}', "Upgrade"),
        ("[]", "not a recipe"),
        ("{", "not valid JSON"),
    ],
)
def test_a_bad_recipe_names_its_fault(recipe, cause, ckpt):
    Path("r.json").write_text(recipe)
    assert cause in ckpt("export", "in.pth", "-o", "out.pth", "--recipe", "r.json", status=2).err


def test_dry_run_prints_the_plan_and_writes_nothing(ckpt):
    torch.save(
        {"model": wrapped(nn.Linear(2, 3), "module").state_dict(), "loss": torch.tensor(1.0)}, "in.pth"
    )
    rows = ckpt("export", "in.pth", "-o", "out.pdparams", "--dry-run", "--json").json["plan"]
    assert [(row["source"], row["target"], row["shape"], row["action"]) for row in rows] == [
        ("model/module.weight", "weight", [2, 3], "rename, transpose"),
        ("model/module.bias", "bias", [3], "rename"),
        ("loss", "", [], "leave out"),
    ]
    assert "transpose" in ckpt("export", "in.pth", "-o", "out.pdparams", "--dry-run").out
    assert files_here() == ["in.pth"]


def test_every_float16_tie_rounds_as_in_torch():
    halves = torch.arange(0x7C00, dtype=torch.int16).view(torch.float16).float()
    ties = (halves[:-1] + halves[1:]) / 2
    weight = torch.stack([ties, -ties, ties.nextafter(halves[:-1]), ties.nextafter(halves[1:])]).t()
    torch.save({"weight": weight}, "in.pth")
    explorer.export("in.pth", "out.pth", dtype="float16")
    assert torch.equal(torch.load("out.pth")["weight"].view(torch.int16), weight.half().view(torch.int16))
