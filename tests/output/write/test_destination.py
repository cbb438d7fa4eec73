"""An output never replaces what its run needs, and no old file shadows it."""

import json
import shutil
from pathlib import Path

import paddle
import pytest
import torch
from safetensors.torch import load_file, save_file

import explorer
from explorer.output.export import plan_export
from explorer.output.options import ExportOptions
from explorer.output.planning.plan import plan_bytes
from explorer.output.write import engine
from tests.output.runs import contents, trainer_folder, weights
from tests.support import Small, assert_same, save_run, train


@pytest.fixture(autouse=True)
def inputs(in_scratch_folder):
    torch.save(weights(1), "a.pth")
    torch.save(weights(2), "b.pth")
    explorer.export("a.pth", "d", max_shard_size=500, save_recipe="shards.json")
    Path("d/config.json").write_text("{}")
    Path("recipe.json").write_text('{"version": 1}')


def names(folder):
    return sorted(contents(folder))


@pytest.mark.parametrize(
    "command",
    [
        "diff a.pth b.pth --html a.pth",
        "diff a.pth b.pth --html d/../b.pth",
        "diff a.pth b.pth --html soft",
        "diff a.pth b.pth --html hard",
        "diff a.pth soft --html b.pth",
        "diff a.pth d --html d/model-00002-of-00003.safetensors",
        "diff a.pth d --html d/model.safetensors.index.json",
        "diff a.pth d --html d/config.json",
        "export a.pth -o x.pth --save-recipe a.pth",
        "export d -o x.pth --save-recipe d/config.json",
        "export a.pth -o x.pth --with b.pth --save-recipe hard",
        "export a.pth -o x.pth --like d --save-recipe d/model.safetensors.index.json",
        "export a.pth -o x.pth --recipe recipe.json --save-recipe recipe.json",
        "export a.pth -o b.pth --like b.pth",
        "export a.pth -o b.pth --with b.pth",
        "export a.pth -o d/model-00001-of-00003.safetensors --like d/model.safetensors.index.json",
        "export d -o d/model-00001-of-00003.safetensors",
        "export d -o d/model.safetensors --drop layer0.bias",
        "export d -o d --to torch --max-shard-size 500 --dtype float16",
    ],
)
def test_not_even_force_replaces_an_input(command, ckpt):
    Path("soft").symlink_to("b.pth")
    Path("hard").hardlink_to("b.pth")
    before = contents()
    assert "this run needs" in ckpt(*command.split(), "--force", status=2).err
    assert contents() == before


@pytest.mark.parametrize("recipe", ["x.pth", "X.PTH", "here/x.pth", "d/../x.pth"])
def test_a_recipe_never_replaces_the_output(recipe):
    Path("here").symlink_to(".")
    with pytest.raises(explorer.Refused, match="also a name of the output"):
        explorer.export("a.pth", "x.pth", save_recipe=recipe, force=True)


@pytest.mark.parametrize("recipe", ["b.pth", "d/model.safetensors.index.json", "b_out.pth"])
def test_a_recipe_never_replaces_a_later_source_or_output_of_its_batch(recipe):
    before = contents()
    batch = explorer.export_many(["a.pth", "b.pth", "d"], "{stem}_out.pth", save_recipe=recipe, force=True)
    assert type(next(batch)[1]) is explorer.Refused
    assert contents() == before


def test_a_picture_never_replaces_a_checkpoint_that_nobody_named():
    with pytest.raises(explorer.Refused, match="is a checkpoint"):
        engine.execute(plan_bytes(b"picture", Path("a.pth")), explorer.Progress(), force=True)


def test_force_replaces_an_earlier_report():
    Path("report.html").write_text("old")
    explorer.diff("a.pth", "b.pth", html="report.html", force=True)
    assert "<html" in Path("report.html").read_text()


def test_a_recipe_can_go_into_the_new_folder():
    explorer.export("a.pth", "new", max_shard_size=500, save_recipe=Path("new/recipe.json").absolute())
    assert Path("new/recipe.json").read_bytes() == Path("shards.json").read_bytes()


def test_a_lossy_export_over_its_own_source_says_so():
    report = explorer.export("a.pth", "a.pth", drop="layer0.bias", force=True)
    assert "replaces its own source" in report.plan.warnings[0]
    assert list(torch.load("a.pth")) == ["layer1.bias", "layer2.bias"]


@pytest.mark.parametrize(("out", "choices"), [("optimizer.pt", {}), ("model.safetensors", {"dtype": "half"})])
def test_a_lossy_export_never_replaces_a_part_of_its_source(out, choices):
    run = trainer_folder("run")
    with pytest.raises(explorer.Refused, match="this run needs"):
        explorer.export(run, run / out, weights_only=True, force=True, **choices)


@pytest.mark.parametrize(
    ("out", "choices", "expected"),
    [
        (
            "d",
            {"max_shard_size": 800},
            ["model-00001-of-00002", "model-00002-of-00002", "model.safetensors.index"],
        ),
        ("d", {"max_shard_size": "1GB"}, ["model"]),
        ("d/model.safetensors", {}, ["model"]),
        ("d/pytorch_model.bin", {}, ["pytorch_model"]),
        ("d", {"max_shard_size": "1GB", "to": "torch"}, ["pytorch_model"]),
    ],
)
class TestOverOldShards:
    def test_it_is_refused_without_force(self, out, choices, expected):
        with pytest.raises(explorer.Refused, match="model-00003-of-00003"):
            explorer.export("b.pth", out, **choices)

    def test_force_removes_them_and_nothing_else(self, out, choices, expected):
        explorer.export("b.pth", out, force=True, **choices)
        assert [Path(name).stem for name in names("d")] == ["config", *expected]
        assert explorer.diff("d", "b.pth").same

    def test_the_window_asks_about_them(self, out, choices, expected):
        with explorer.open("b.pth") as source:
            plan = plan_export([source], Path(out), ExportOptions(**choices))
            assert set(engine.existing_outputs(plan)) == set(Path("d").glob("model*"))


def test_a_dry_run_names_the_old_files(ckpt):
    assert (
        "d/model.safetensors.index.json"
        in ckpt("export", "b.pth", "-o", "d/model.safetensors", "--dry-run").out
    )


def test_an_old_index_cannot_have_other_files_removed():
    listed = {"a": "config.json", "b": "notes.safetensors", "c": "model-part.safetensors"}
    Path("d/model.safetensors.index.json").write_text(json.dumps({"weight_map": listed}))
    Path("d/notes.safetensors").touch()
    Path("d/model-part.safetensors").touch()
    explorer.export("b.pth", "d/model.safetensors", force=True)
    assert names("d") == ["config.json", "model.safetensors", "notes.safetensors"]


def test_shards_can_be_cut_anew_in_place():
    explorer.export("d", "d", max_shard_size=800, force=True)
    assert len(names("d")) == 4
    assert explorer.diff("d", "a.pth").same


@pytest.mark.parametrize("out", ["d/model.safetensors", "d/pytorch_model.bin"])
def test_a_source_with_the_same_tensors_stays_beside_its_output(out):
    before = contents("d")
    explorer.export("d", out, force=True)
    assert before.items() < contents("d").items()


def test_weights_that_loaders_pass_over_stay_and_are_named():
    Path("e").mkdir()
    shutil.copy("a.pth", "e/pytorch_model.bin")
    warnings = explorer.export("b.pth", "e/model.safetensors").plan.warnings
    assert warnings == ["These files stay beside the output, and were not saved with it: pytorch_model.bin."]


@pytest.mark.parametrize("link", [Path.symlink_to, Path.hardlink_to])
def test_an_output_replaces_a_link_and_not_what_it_shares(link):
    save_file(weights(3), "blob")
    link(Path("out.safetensors"), "blob")
    assert (
        "only the links are replaced"
        in explorer.export("a.pth", "out.safetensors", force=True).plan.notes[-1]
    )
    assert_same(load_file("blob"), weights(3))


class TestPaddlePairs:
    @pytest.fixture(autouse=True)
    def pairs(self, inputs):
        for seed, stem in enumerate(("ours", "theirs")):
            optimizer = torch.optim.Adam((model := Small()).parameters())
            train(model, optimizer, seed=seed)
            explorer.export(save_run(f"{stem}.pth", model, optimizer), f"{stem}.pdparams")
        Path("theirs.pdparams").rename("elsewhere.pdparams")

    @pytest.mark.parametrize("source", ["ours.pth", "ours.pdparams"])
    def test_another_runs_optimizer_needs_force(self, source):
        with pytest.raises(explorer.Refused, match=r"theirs\.pdopt"):
            explorer.export(source, "theirs.pdparams", weights_only=True)

    def test_force_removes_another_runs_optimizer(self):
        report = explorer.export("ours.pth", "theirs.pdparams", weights_only=True, force=True)
        assert report.removed == [Path("theirs.pdopt")]
        assert not Path("theirs.pdopt").exists()

    @pytest.mark.parametrize("stem", ["ours", "theirs"])
    def test_the_sources_own_optimizer_stays(self, stem):
        shutil.copy("ours.pdopt", "theirs.pdopt")
        explorer.export("ours.pdparams", f"{stem}.pdparams", dtype="float16", force=True)
        assert paddle.load(f"{stem}.pdopt")

    @pytest.mark.parametrize("order", [1, -1])
    def test_a_batch_keeps_both_halves(self, order):
        Path("out").mkdir()
        list(explorer.export_many(["ours.pdopt", "ours.pdparams"][::order], "out", force=True))
        assert names("out") == ["ours.pdopt", "ours.pdparams"]

    def test_another_runs_weights_beside_a_new_optimizer_are_named(self):
        assert "elsewhere.pdparams" in explorer.export("ours.pdopt", "elsewhere.pdopt").plan.warnings[-1]
