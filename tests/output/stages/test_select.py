"""An export takes what was asked for, under the names that were asked for."""

from collections import OrderedDict

import paddle
import pytest
import torch
from torch import nn

import explorer
from tests.output.runs import Tied, wrapped
from tests.support import Small, assert_same, files_here, save_run, tagged, train


class TestCleanWeights:
    @pytest.fixture(
        scope="class",
        params=[(), ("module",), ("module", "module"), ("_orig_mod", "module"), ("module", "_orig_mod")],
    )
    @classmethod
    def exported(cls, request, tmp_path_factory):
        model, folder = Tied(), tmp_path_factory.mktemp("clean")
        optimizer = torch.optim.Adam(model.parameters())
        train(model, optimizer)
        others = {"epoch": 3, "rng": torch.get_rng_state(), "best": {"loss": torch.tensor(1.0)}}
        with tagged("cuda:0"):
            save_run(folder / "in.pth", wrapped(model, *request.param), optimizer, **others)
        return model, explorer.export(folder / "in.pth", folder / "clean.pth", weights_only=True)

    @pytest.fixture(params=["weights_only", "mmap"])
    def loaded(self, request, exported):
        return torch.load(exported[1].written[0], **{request.param: True})

    def test_they_load_strictly_on_a_cpu(self, exported, loaded):
        assert_same(loaded, exported[0].state_dict())
        Tied().load_state_dict(loaded, strict=True)

    def test_they_stay_tied(self, loaded):
        assert loaded["head.weight"].data_ptr() == loaded["embed.weight"].data_ptr()

    def test_they_are_compact(self, exported):
        assert exported[1].size < 5000

    def test_the_plan_foresees_their_size(self, exported):
        report = exported[1]
        assert report.written[0].stat().st_size == pytest.approx(report.plan.size, abs=1000)

    def test_the_plan_names_the_rest(self, exported):
        assert exported[1].plan.notes == ["Left out: optimizer, epoch, rng, best."]


def test_a_whole_pickled_model_gives_its_state_dict():
    model = Tied()
    model.register_buffer("cache", torch.ones(2), persistent=False)
    torch.save({"ema": nn.DataParallel(model), "epoch": 1}, "in.pth")
    explorer.export("in.pth", "out.pth", weights_only=True, drop="norm.bias")
    expected = OrderedDict((key, value) for key, value in model.state_dict().items() if key != "norm.bias")
    assert_same(torch.load("out.pth"), expected)


WRAPPED_NAMES = ["module.submodule.w", "module.a.module.w", "module.a._orig_mod.b", "module.modules.module"]


def test_only_whole_segments_are_wrappers():
    torch.save({name: torch.ones(2) for name in WRAPPED_NAMES}, "in.pth")
    explorer.export("in.pth", "clean.pth", weights_only=True)
    assert list(torch.load("clean.pth")) == ["submodule.w", "a.module.w", "a.b", "modules.module"]


def test_a_plain_export_keeps_wrappers():
    torch.save({name: torch.ones(2) for name in WRAPPED_NAMES}, "in.pth")
    explorer.export("in.pth", "same.pth")
    assert list(torch.load("same.pth")) == WRAPPED_NAMES


class TestAChildCalledModule:
    COMMAND = ("export", "in.pth", "-o", "out.pth", "--weights-only")

    @pytest.fixture(autouse=True)
    def source(self, in_scratch_folder):
        torch.save({"module.w": torch.ones(2), "head.w": torch.ones(2)}, "in.pth")

    def test_it_is_asked_about(self, ckpt):
        assert "--strip-prefix or --keep-prefix" in ckpt(*self.COMMAND, status=2).err

    def test_it_can_be_kept(self, ckpt):
        ckpt(*self.COMMAND, "--keep-prefix")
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


class TestSeveralModels:
    COMMAND = ("export", "in.pth", "-o", "out.pth", "--weights-only")

    @pytest.fixture(autouse=True)
    def ema(self, in_scratch_folder):
        ema = Small().state_dict()
        torch.save({"model": Small().state_dict(), "ema": {"decay": 0.9, "weights": ema}}, "in.pth")
        return ema

    def test_they_are_listed(self, ckpt):
        assert "--pick model or --pick ema/weights" in ckpt(*self.COMMAND, status=2).err

    def test_one_is_picked_by_a_node_above_it(self, ema, ckpt):
        ckpt(*self.COMMAND, "--pick", "ema")
        assert_same(torch.load("out.pth"), ema)


def test_an_optimizer_alone_has_no_weights_to_export():
    model = Small()
    optimizer = torch.optim.Adam(model.parameters())
    train(model, optimizer)
    torch.save(optimizer.state_dict(), "in.pth")
    with pytest.raises(explorer.Refused, match="holds no model weights"):
        explorer.export("in.pth", "out.pth", weights_only=True)


class TestDroppingTheHeadAndTheEpoch:
    @pytest.fixture
    def saved(self):
        model = Small()
        optimizer = torch.optim.Adam(model.parameters())
        train(model, optimizer)
        explorer.export(save_run("in.pth", model, optimizer, epoch=3), "out.pth", drop=["head.*", "epoch"])
        return torch.load("out.pth")

    def test_only_they_are_gone(self, saved):
        loaded = Small(classes=10).load_state_dict(saved["model"], strict=False)
        assert loaded.missing_keys == ["head.weight", "head.bias"]
        assert "epoch" not in saved

    def test_a_new_head_resumes_with_fresh_state(self, saved):
        wider = Small(classes=10)
        resumed = torch.optim.Adam(wider.parameters())
        resumed.load_state_dict(saved["optimizer"])
        train(wider, resumed, 1)
        assert [resumed.state[p]["step"] for p in wider.parameters()] == [3] * 6 + [1] * 2


@pytest.fixture
def renamed():
    model = Small()
    save_run("in.pth", model, torch.optim.SGD(model.named_parameters(), 0.1))
    explorer.export("in.pth", "out.pth", rename={"backbone.": "trunk.net."})
    return torch.load("out.pth")


def test_a_rename_reaches_the_modules_versions(renamed):
    assert renamed["model"]._metadata["trunk.net.1"] == {"version": 2}
    assert "backbone.1" not in renamed["model"]._metadata


def test_a_rename_reaches_the_optimizers_names(renamed):
    assert renamed["optimizer"]["param_groups"][0]["param_names"][0] == "trunk.net.0.weight"


def test_a_rename_reaches_paddles_name_table():
    layers = paddle.nn.Sequential(paddle.nn.Linear(2, 3), paddle.nn.Linear(3, 4))
    paddle.save(layers.state_dict(), "in.pdparams")
    explorer.export("in.pdparams", "out.pdparams", rename={"0.": "first."}, keep="0.*")
    assert {key: value.name for key, value in paddle.load("out.pdparams").items()} == {
        "first.weight": layers[0].weight.name,
        "first.bias": layers[0].bias.name,
    }
