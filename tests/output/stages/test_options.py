"""Every option of an export is obeyed or refused, whichever way the export goes."""

import tempfile
from pathlib import Path

import numpy as np
import paddle
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import checkpoint_wrapper

import explorer
from tests.support import Small, assert_same, save_run, train

WAYS = {
    "whole": ("out.pth", {}),
    "picked": ("out.pth", {"pick": "model"}),
    "clean": ("out.pth", {"weights_only": True}),
    "flat": ("out.safetensors", {}),
    "clean and flat": ("out.npz", {"weights_only": True}),
    "flat for Paddle": ("out.safetensors", {"layout": "paddle"}),
    "shards": ("out", {"weights_only": True, "max_shard_size": 100}),
    "Paddle": ("out.pdparams", {}),
    "clean for Paddle": ("out.pdparams", {"weights_only": True}),
    "from Paddle": ("out.pth", {"set": {"lr": 0.5}}),
    "clean from Paddle": ("out.pth", {"weights_only": True}),
    "within Paddle": ("out.pdparams", {}),
    "npy": ("out.npy", {"pick": "model/module.body.weight"}),
    "csv": ("out.csv", {"pick": "model/module.body.weight"}),
}


# Each is drawn from these, or left out.
OPTIONS = {
    "drop": [("tail.*",), ("optimizer",), ("epoch", "tail.bias"), ("nothing",)],
    "keep": [("body", "tail"), ("body",), ("nothing",)],
    "rename": [{"body.": "trunk."}, {"module.body.": "module.trunk."}, {"nothing": "x"}],
    "set": [{"lr": 0.25}, {"epoch": 9}],
    "dtype": ["float16"],
    "strip_prefix": [True, False],
    "layer": [{"*.body": "as-is"}, {"body": "as-is"}],
    "like": ["misfit.pth", "misfit.pdparams"],
}


combinations = st.lists(st.sampled_from(list(OPTIONS)), min_size=1, max_size=3, unique=True).flatmap(
    lambda names: st.fixed_dictionaries({name: st.sampled_from(OPTIONS[name]) for name in names})
)


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources")
    model = nn.DataParallel(nn.ModuleDict({name: nn.Linear(4, 4) for name in ("body", "neck", "tail")}))
    optimizer = torch.optim.SGD(model.named_parameters(), 0.1, 0.9)
    train(model, optimizer)
    save_run(folder / "in.pth", model, optimizer, epoch=3)
    explorer.export(folder / "in.pth", folder / "in.pdparams", keep_prefix=True)
    torch.save(Small().state_dict(), folder / "misfit.pth")
    explorer.export(folder / "misfit.pth", folder / "misfit.pdparams")
    return folder, model.module["body"].weight.detach().numpy()


def written(report):
    """Each tensor's values by the last part of its path, and the plain values at the top."""
    tensors, values = {}, {}
    for path in report.written:
        if path.suffix == ".csv":
            return {"": np.loadtxt(path, delimiter=",")}, {}
        if path.suffix != ".json":
            with explorer.open(path) as opened:
                tensors |= {name.rpartition("/")[2]: tensor.numpy() for name, tensor in opened.tensors}
                values |= opened.root if isinstance(opened.root, dict) else {}
    return tensors, values


def exported(folder, way, place, options):
    out, base = WAYS[way]
    source = "in.pdparams" if way.endswith(("from Paddle", "within Paddle")) else "in.pth"
    like = {"like": folder / options["like"]} if "like" in options else {}
    return explorer.export(folder / source, Path(place, out), **base | options | like)


def assert_obeyed(way, options, report, body):
    converts = "Paddle" in way and way != "within Paddle"
    tensors, values = written(report)
    weights = {key: value for key, value in tensors.items() if key.endswith((".weight", ".bias"))}
    layers = {key.split(".")[-2] for key in weights}
    assert "like" not in options
    assert "nothing" not in str(options)
    for glob in options.get("drop", ()):
        assert weights
        assert not any(glob.rstrip("*") in key for key in (*tensors, *values))
        assert glob != "optimizer" or len(tensors) == len(weights)
    if "keep" in options:
        assert "neck" not in layers
        assert layers & {"body", "trunk"}
    if "rename" in options:
        assert "trunk" in layers
        assert "body" not in layers
    if "epoch" in options.get("set", ()):
        assert values["epoch"] == 9
    if "lr" in options.get("set", ()):
        assert "=0.25" in report.plan.code or values["optimizer"]["param_groups"][0]["lr"] == 0.25
    if options.get("strip_prefix") is not None and weights and "rename" not in options:
        assert {key.startswith("module.") for key in weights} == {not options["strip_prefix"]}
    assert converts or "layer" not in options
    for_paddle = "Paddle" in way and "from" not in way
    expected = body.T if for_paddle != ("layer" in options) else body
    (found,) = (
        value for key, value in tensors.items() if key.endswith(("body.weight", "trunk.weight")) or not key
    )
    np.testing.assert_allclose(
        found, expected.astype(options.get("dtype", "float32")), rtol=1e-7 if found.dtype != float else 1e-3
    )


@settings(max_examples=250)
@given(st.sampled_from(list(WAYS)), combinations)
def test_every_option_is_obeyed_or_refused(sources, way, options):
    folder, body = sources
    with tempfile.TemporaryDirectory() as place:
        try:
            report = exported(folder, way, place, options)
        except explorer.Refused:
            assert not any(Path(place).iterdir())
        else:
            assert_obeyed(way, options, report, body)


@pytest.mark.parametrize("way", [way for way in WAYS if way not in ("npy", "csv")])
def test_the_shaping_options_work_together_on_every_way(sources, way):
    folder, body = sources
    options = {"drop": ("tail.bias",), "keep": ("body", "tail"), "rename": {"body.": "trunk."}}
    options |= {"dtype": "float16", "strip_prefix": True}
    assert_obeyed(way, options, exported(folder, way, ".", options), body)


def test_a_conversion_to_paddle_drops_the_optimizer(sources):
    assert explorer.export(sources[0] / "in.pth", "out.pdparams", drop="optimizer").written == [
        Path("out.pdparams")
    ]


@pytest.mark.parametrize("drop", ["in.pdopt", "*.pdopt"])
def test_a_conversion_to_torch_drops_the_pdopt(sources, drop):
    explorer.export(sources[0] / "in.pdparams", "out.pth", drop=drop)
    assert "body.weight" in torch.load("out.pth")


@pytest.mark.filterwarnings("ignore:The input state dict is empty")
def test_a_conversion_to_torch_drops_a_plain_value():
    with paddle.utils.unique_name.guard():
        layer = paddle.nn.Linear(2, 3)
    paddle.save({"model": layer.state_dict(), "epoch": 1, "loss": 0.5}, "in.pdparams")
    paddle.save({}, "in.pdopt")
    explorer.export("in.pdparams", "out.pth", drop=["loss", "model/bias"], set={"lr": 0.1})
    saved = torch.load("out.pth")
    assert (list(saved), list(saved["model"])) == (["epoch", "model", "optimizer"], ["weight"])


def scheduled_run(**more):
    model = Small()
    optimizer = torch.optim.Adam(model.parameters(), 0.1)
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 5)
    train(model, optimizer, scheduler=scheduler)
    save_run("in.pth", model, optimizer, scheduler, **more)
    return optimizer, scheduler


def test_a_conversion_drops_the_scheduler():
    scheduled_run()
    explorer.export("in.pth", "out.pdparams", drop="scheduler")
    assert "LR_Scheduler" not in paddle.load("out.pdopt")


@pytest.mark.parametrize("weights_only", [False, True])
def test_dropping_one_of_two_models_picks_the_other(weights_only):
    scheduled_run(ema=Small().state_dict())
    explorer.export("in.pth", "out.pdparams", drop="ema", weights_only=weights_only)
    assert np.array_equal(
        paddle.load("out.pdparams")["head.bias"], torch.load("in.pth")["model"]["head.bias"]
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"drop": "optimizer/state/0"}, "converted whole"),
        ({"set": {"step_size": 3}}, "scheduler/step_size, which the output does not hold"),
        ({"set": {"kind": "SGD"}}, "cannot be converted as SGD"),
    ],
)
def test_what_a_conversion_cannot_obey_is_refused(options, cause):
    scheduled_run()
    with pytest.raises(explorer.Refused, match=cause):
        explorer.export("in.pth", "out.pdparams", **options)


@pytest.mark.parametrize("values", [{"lr": 0.01}, {"step_size": 3, "betas": "0.8,0.9"}, {"head.*:lr": 0.5}])
class TestSetIsAnEdit:
    @pytest.fixture(autouse=True)
    def plans(self, in_scratch_folder, values):
        scheduled_run()
        edit = explorer.edit("in.pth", "edited.pth", set=values)
        return edit.plan, explorer.export("in.pth", "exported.pth", set=values).plan

    def test_it_gives_the_same_file(self):
        assert_same(torch.load("exported.pth"), torch.load("edited.pth"))

    def test_it_gives_the_same_verdicts_and_notes(self, plans):
        edit, export = plans
        assert export.notes == [verdict.in_words for verdict in edit.edited.verdicts] + edit.edited.notes

    def test_it_gives_the_same_code(self, plans):
        edit, export = plans
        assert export.code == edit.code


def test_set_is_refused_where_it_would_change_the_file_beside_the_source():
    for name, part in zip(("optimizer.pt", "scheduler.pt"), scheduled_run(), strict=True):
        torch.save(part.state_dict(), name)
    with pytest.raises(explorer.Refused, match=r"scheduler\.pt"):
        explorer.export("optimizer.pt", "out.pt", set={"lr": 0.01})


@pytest.mark.parametrize("wrapper", ["_fsdp_wrapped_module", "_fpw_module", "_forward_module", "_orig_mod"])
def test_wrappers_leave_the_weights_the_versions_and_the_optimizers_names(wrapper):
    model = Small()
    model.backbone = nn.ModuleDict({wrapper: checkpoint_wrapper(model.backbone)})
    model = nn.DataParallel(nn.ModuleDict({wrapper: model}))
    save_run("in.pth", model, torch.optim.SGD(model.named_parameters(), 0.1))
    explorer.export("in.pth", "out.pth", strip_prefix=True)
    saved, plain = torch.load("out.pth"), Small()
    assert list(saved["model"]) == list(plain.state_dict())
    assert dict(saved["model"]._metadata) == dict(plain.state_dict()._metadata)
    assert saved["optimizer"]["param_groups"][0]["param_names"] == list(dict(plain.named_parameters()))


def test_clean_weights_lose_a_wrapper_that_only_their_versions_show():
    model = Small()
    model.backbone = checkpoint_wrapper(model.backbone)
    torch.save(model.state_dict(), "in.pth")
    explorer.export("in.pth", "out.pth", weights_only=True)
    assert dict(torch.load("out.pth")._metadata) == dict(Small().state_dict()._metadata)


def test_state_that_is_keyed_by_name_loses_its_wrappers_with_no_weights_beside_it():
    name = "module._fsdp_wrapped_module.fc.weight"
    torch.save({"state": {name: {"step": 3}}, "param_groups": [{"params": [name], "lr": 0.1}]}, "in.pth")
    explorer.export("in.pth", "out.pth", strip_prefix=True)
    saved = torch.load("out.pth")
    assert (list(saved["state"]), saved["param_groups"][0]["params"]) == (["fc.weight"], ["fc.weight"])


def test_a_rename_reaches_an_optimizer_whose_names_are_wrapped():
    model = Small()
    save_run("in.pth", model, torch.optim.SGD(nn.DataParallel(model).named_parameters(), 0.1))
    explorer.export("in.pth", "out.pth", rename={"head.": "top."})
    assert torch.load("out.pth")["optimizer"]["param_groups"][0]["param_names"][-1] == "top.bias"
