"""What a fit does about tensors that are missing, misshapen, left over or stored the other way round."""

import json
import pickle
import shlex
from collections import OrderedDict
from pathlib import Path

import paddle
import pytest
import torch
from paddle import nn as pn
from safetensors.torch import load_file, save_file
from torch import nn

import explorer
from explorer.core.messages import remedies_in
from explorer.core.remedies import as_typed
from tests.convert.fitting.models import assert_holds, save, weights_of
from tests.support import Small


class Tuned(nn.Module):
    """`Small` with other names, and more classes."""

    def __init__(self, classes=3, extra=False):
        super().__init__()
        layers = {"fc1": nn.Linear(4, 6), "bn": nn.BatchNorm1d(6), "fc2": nn.Linear(6, 5)}
        self.encoder = nn.Sequential(OrderedDict(layers))
        self.head = nn.Linear(5, classes)
        if extra:
            self.temperature = nn.Parameter(torch.rand(2, 9))

    def forward(self, x):
        return self.head(self.encoder(x))


@pytest.fixture
def trained():
    model = Small()
    model(torch.randn(8, 4))
    torch.save(model.state_dict(), "in.pth")
    return model.eval()


def template(model, path="like.pth"):
    torch.save(model.state_dict(), path)
    return {key: value.clone() for key, value in model.state_dict().items()}


def assert_computes_as(model, weights):
    tuned, x = Tuned().eval(), torch.randn(3, 4)
    tuned.load_state_dict(weights, strict=True)
    assert torch.equal(tuned(x), model(x))


class TestRoutes:
    @pytest.fixture(autouse=True)
    def like(self, in_scratch_folder):
        template(Tuned())

    def test_renamed_modules_load_strictly(self, trained, ckpt):
        said = ckpt("export", "in.pth", "-o", "out.pth", "--like", "like.pth").out
        assert said.endswith("It will load strictly into the model in like.pth.\n")
        assert_computes_as(trained, torch.load("out.pth"))

    def test_the_output_has_the_templates_order_and_module_versions(self, trained):
        explorer.export("in.pth", "out.pth", like="like.pth")
        found, wanted = torch.load("out.pth"), torch.load("like.pth")
        assert (list(found), found._metadata) == (list(wanted), wanted._metadata)

    def test_every_set_of_the_models_weights_is_fitted_and_the_rest_is_kept(self, trained):
        average, critic = Small().eval(), nn.Linear(9, 1)
        ema = {f"shadow.{key}": value for key, value in average.state_dict().items()} | {"n": torch.tensor(7)}
        run = {"ema": ema, "critic": critic.state_dict(), "model": trained.state_dict(), "epoch": 4}
        torch.save(run, "run.pth")
        explorer.export("run.pth", "out.pth", like="like.pth")
        out = torch.load("out.pth")
        assert (list(out), out["epoch"], out["ema"].pop("n")) == (list(run), 4, 7)
        assert_computes_as(trained, out["model"])
        assert_computes_as(average, {key.removeprefix("shadow."): one for key, one in out["ema"].items()})
        critic.load_state_dict(out["critic"], strict=True)

    def test_two_models_that_fit_alike_are_a_question(self, trained):
        other = {key.replace("backbone", "body"): value for key, value in Small().state_dict().items()}
        torch.save({"a": trained.state_dict(), "b": other}, "run.pth")
        with pytest.raises(explorer.ChoiceNeeded, match="--pick a or --pick b"):
            explorer.export("run.pth", "out.pth", like="like.pth")

    def test_a_pickled_model_becomes_a_state_dict(self, trained):
        torch.save({"model": trained, "epoch": 1}, "run.pth")
        explorer.export("run.pth", "out.pth", like="like.pth")
        assert_computes_as(trained, torch.load("out.pth")["model"])

    def test_a_pickled_model_serves_as_a_template(self, trained):
        torch.save(Tuned(), "like.pth")
        explorer.export("in.pth", "out.pth", like="like.pth")
        assert_computes_as(trained, torch.load("out.pth"))

    def test_a_wrapped_template_gives_the_names_of_the_model_inside(self, trained):
        template(nn.DataParallel(Tuned()))
        explorer.export("in.pth", "out.pth", like="like.pth")
        assert_computes_as(trained, torch.load("out.pth"))

    def test_safetensors_fit_on_both_sides(self, trained):
        save_file(trained.state_dict(), "in.safetensors")
        save_file(Tuned().state_dict(), "like.safetensors")
        explorer.export("in.safetensors", "out.safetensors", like="like.safetensors")
        assert_computes_as(trained, load_file("out.safetensors"))

    def test_a_batch_is_fitted_file_by_file(self, trained, ckpt):
        torch.save({"state_dict": trained.state_dict()}, "b.pth")
        ckpt("export", "in.pth", "b.pth", "-o", "{stem}_new.pth", "--like", "like.pth", "--weights-only")
        for stem in ("in", "b"):
            assert_computes_as(trained, torch.load(f"{stem}_new.pth"))

    def test_paddle_loads_renamed_layers_under_its_internal_names(self):
        ours = pn.Sequential(("a", pn.Linear(3, 4)), ("b", pn.Linear(4, 2)))
        theirs = pn.Sequential(("first", pn.Linear(3, 4)), ("last", pn.Linear(4, 2)))
        paddle.save(ours.state_dict(), "in.pdparams")
        paddle.save(theirs.state_dict(), "like.pdparams")
        explorer.export("in.pdparams", "out.pdparams", like="like.pdparams")
        assert theirs.set_state_dict(paddle.load("out.pdparams")) == ([], [])
        assert theirs(paddle.ones([3])).tolist() == ours(paddle.ones([3])).tolist()
        assert paddle.load("out.pdparams")["last.weight"].name == theirs.last.weight.name

    def test_a_model_folder_gets_the_templates_config_and_the_sources_tokenizer(self, trained):
        save(trained.state_dict(), "a/pytorch_model.bin", {"model_type": "old"})
        save(Tuned().state_dict(), "b/pytorch_model.bin", {"model_type": "new"})
        Path("a/tokenizer.json").write_text("{}")
        explorer.export("a", "out/", like="b")
        assert json.loads(Path("out/config.json").read_text()) == {"model_type": "new"}
        assert Path("out/tokenizer.json").exists()
        assert_computes_as(trained, load_file("out/model.safetensors"))

    def test_quantized_weights_ask_for_their_values(self, trained):
        weights = trained.state_dict()
        weights["head.weight"] = weights["head.weight"].to(torch.float8_e4m3fn)
        torch.save(weights | {"head.weight_scale": torch.tensor(2.0)}, "in.pth")
        with pytest.raises(explorer.ChoiceNeeded, match="--dtype float32"):
            explorer.export("in.pth", "out.pth", like="like.pth")
        explorer.export("in.pth", "out.pth", like="like.pth", dtype="float32")
        assert torch.equal(torch.load("out.pth")["head.weight"], 2 * weights["head.weight"].float())


class TestGaps:
    @pytest.fixture(autouse=True)
    def initial(self, trained):
        return template(Tuned(7, extra=True))

    def refusal(self, **options):
        with pytest.raises(explorer.Refused) as caught:
            explorer.export("in.pth", "out.pth", like="like.pth", **options)
        return caught.value

    def test_all_that_stands_in_the_way_comes_at_once(self):
        said = str(self.refusal())
        assert "Missing (1): temperature." in said
        assert "head.weight is [3, 5], not [7, 5]" in said

    def test_the_refusal_can_be_pickled(self):
        assert str(pickle.loads(pickle.dumps(self.refusal()))) == str(self.refusal())

    def test_its_remedies_work_as_typed(self, ckpt):
        typed = {one.option: as_typed(one) for one in remedies_in(str(self.refusal())) if one.value}
        ckpt(
            "export", "in.pth", "-o", "out.pth", "--like", "like.pth", *shlex.split(" ".join(typed.values()))
        )
        assert Path("out.pth").exists()

    def test_the_template_fills_in(self, initial, trained):
        explorer.export("in.pth", "out.pth", like="like.pth", missing="template", misshapen="template")
        out = torch.load("out.pth")
        for key in ("temperature", "head.weight", "head.bias"):
            assert torch.equal(out[key], initial[key])
        assert torch.equal(out["encoder.fc2.weight"], trained.backbone[2].weight)

    @pytest.mark.parametrize("classes", [2, 7])
    def test_the_overlap_keeps_the_leading_rows(self, trained, classes):
        wanted = template(Tuned(classes))["head.weight"]
        wanted[:3] = trained.head.weight.detach()[:classes]
        explorer.export("in.pth", "out.pth", like="like.pth", misshapen="overlap")
        assert torch.equal(torch.load("out.pth")["head.weight"], wanted)

    def test_the_overlap_follows_paddles_layout(self):
        torch.save((ours := nn.Linear(5, 3)).state_dict(), "in.pth")
        paddle.save((theirs := pn.Linear(5, 5)).state_dict(), "like.pdparams")
        explorer.export("in.pth", "out.pdparams", like="like.pdparams", misshapen="overlap")
        wanted = theirs.weight.numpy()
        wanted[:, :3] = ours.weight.detach().T
        assert paddle.load("out.pdparams")["weight"].tolist() == wanted.tolist()

    @pytest.mark.parametrize("suffix", [".pth", ".pdparams"])
    def test_a_wider_layer_is_not_taken_for_a_transposed_one(self, suffix):
        ours, theirs = torch.randn(4, 2), torch.randn(8, 4)
        save({"fc.weight": ours}, "in.pth")
        explorer.export(
            "in.pth", f"out{suffix}", like=save({"fc.weight": theirs}, f"like{suffix}"), misshapen="overlap"
        )
        theirs[:4, :2] = ours
        assert_holds(f"out{suffix}", {"fc.weight": theirs})

    @pytest.mark.parametrize("suffix", [".pth", ".pdparams"])
    def test_a_vocabulary_grows_in_the_embedding_and_in_its_tied_head(self, suffix):
        table, grown = torch.randn(5, 3), torch.randn(8, 3)
        save({"embed_tokens.weight": table}, "in.pth")
        wanted = {"embed_tokens.weight": grown, "lm_head.weight": grown}
        explorer.export("in.pth", f"out{suffix}", like=save(wanted, f"like{suffix}"), misshapen="overlap")
        grown[:5] = table
        assert_holds(f"out{suffix}", wanted)

    def test_the_templates_values_are_cast_too(self):
        explorer.export(
            "in.pth", "out.pth", like="like.pth", missing="template", misshapen="overlap", dtype="float16"
        )
        assert {one.dtype for one in torch.load("out.pth").values()} == {torch.float16, torch.int64}

    def test_skipping_promises_no_strict_load(self):
        fit = explorer.export(
            "in.pth", "out.pth", like="like.pth", missing="skip", misshapen="template"
        ).plan.fit
        assert not fit.loads_strictly
        assert Tuned(7, extra=True).load_state_dict(torch.load("out.pth"), False).missing_keys == [
            "temperature"
        ]

    def test_a_meta_template_has_no_values_to_give(self):
        template(Tuned(7, extra=True).to("meta"))
        assert "no values to give" in str(self.refusal(missing="template", misshapen="overlap"))

    def test_a_template_of_empty_tensors_has_no_shapes_either(self, initial):
        torch.save({key: torch.empty(0) for key in initial}, "like.pth")
        assert "neither shapes nor values" in str(self.refusal(misshapen="template"))

    def test_the_template_is_never_replaced(self):
        before = Path("like.pth").read_bytes()
        with pytest.raises(explorer.Refused):
            explorer.export(
                "in.pth", "like.pth", like="like.pth", missing="template", misshapen="template", force=True
            )
        assert Path("like.pth").read_bytes() == before

    def test_an_output_with_nothing_of_the_source_is_refused(self):
        template(nn.Conv2d(11, 13, 3))
        assert "No weight of in.pth has a place" in str(
            self.refusal(missing="template", misshapen="template")
        )

    def test_the_json_of_a_dry_run_has_the_rows_and_the_questions(self, ckpt):
        fit = ckpt(
            "export", "in.pth", "-o", "o.pth", "--like", "like.pth", "--dry-run", "--json", status=2
        ).json["fit"]
        assert [row["status"] for row in fit["rows"][:3]] == ["missing", "misshapen", "matched"]
        assert fit["questions"][0]["answers"][0]["options"] == {"missing": "template"}


def test_dropped_blocks_are_listed_by_their_numbers():
    save(weights_of("separate", blocks=5), "in.pth")
    save(weights_of("separate", blocks=2), "like.pth")
    warnings = explorer.export("in.pth", "out.pth", like="like.pth").plan.warnings
    assert "model.layers.{2-4}.self_attn.q_proj.weight" in warnings[0]
    assert "That is most of in.pth" in warnings[-1]


def test_a_bias_that_has_no_place_is_a_warning():
    save(weights_of("separate"), "in.pth")
    save(weights_of("separate", bias=False), "like.pth")
    assert (
        "may compute something else" in explorer.export("in.pth", "out.pth", like="like.pth").plan.warnings[1]
    )


@pytest.mark.parametrize("suffix", [".pth", ".pdparams"])
def test_a_tied_weight_that_is_stored_once_is_copied(suffix):
    weights = weights_of("separate")
    weights["lm_head.weight"] = weights["model.embed_tokens.weight"]
    save({key: one for key, one in weights.items() if key != "lm_head.weight"}, "in.pth")
    explorer.export("in.pth", f"out{suffix}", like=save(weights_of("separate", seed=1), f"like{suffix}"))
    assert_holds(f"out{suffix}", weights)


def test_a_head_is_not_copied_if_the_config_says_that_it_is_not_tied():
    weights = weights_of("separate")
    save(weights, "like.pth")
    del weights["lm_head.weight"]
    save(weights, "a/pytorch_model.bin", {"tie_word_embeddings": False})
    with pytest.raises(explorer.Refused, match=r"Missing \(1\): lm_head"):
        explorer.export("a", "out.pth", like="like.pth")


def test_a_layer_that_fits_many_places_is_one_question():
    torch.save(nn.ModuleDict({"only": nn.Linear(4, 4)}).state_dict(), "in.pth")
    template(nn.ModuleDict({name: nn.Linear(4, 4) for name in ("left", "middle", "right")}))
    with pytest.raises(explorer.ChoiceNeeded, match="Where only goes is open") as refusal:
        explorer.export("in.pth", "out.pth", like="like.pth", missing="template")
    explorer.export(
        "in.pth", "out.pth", like="like.pth", missing="template", pair=refusal.value.answers[1].value
    )
    assert torch.equal(torch.load("out.pth")["middle.weight"], torch.load("in.pth")["only.weight"])


@pytest.mark.parametrize("turn", [False, True])
def test_shapes_show_the_layout_of_a_template_with_other_names(turn):
    ours = {"fc1.weight": torch.randn(8, 4), "fc2.weight": torch.randn(8, 8)}
    theirs = {
        f"{name}.weight": (one.T if turn else one).contiguous()
        for name, one in zip("ab", ours.values(), strict=True)
    }
    torch.save(ours, "in.pth")
    save_file(theirs, "like.safetensors")
    explorer.export("in.pth", "out.safetensors", like="like.safetensors")
    torch.testing.assert_close(load_file("out.safetensors"), theirs, rtol=0, atol=0)


def test_values_among_the_weights_take_away_the_promise_of_a_strict_load(trained):
    torch.save({**trained.state_dict(), "epoch": 3}, "in.pth")
    template(Tuned())
    assert "lie among them: epoch" in explorer.export("in.pth", "out.pth", like="like.pth").plan.fit.verdict


def test_a_template_that_leaves_out_a_tied_head_promises_no_strict_load():
    weights = weights_of("separate")
    weights["lm_head.weight"] = weights["model.embed_tokens.weight"]
    save(weights, "in.pth")
    save_file({key: one for key, one in weights.items() if key != "lm_head.weight"}, "like.safetensors")
    assert not explorer.export("in.pth", "out.pth", like="like.safetensors").plan.fit.loads_strictly


class TestLayoutsInOneFramework:
    def layers(self, bias):
        shapes = {"attn.c_attn": (4, 12), "attn.c_proj": (4, 4), "mlp.c_fc": (4, 16), "mlp.c_proj": (16, 4)}
        layers = {name: nn.Linear(*shape, bias) for name, shape in shapes.items()}
        weights = {
            f"h.0.{name}.{leaf}": one for name in layers for leaf, one in layers[name].state_dict().items()
        }
        save({key: one.T.contiguous() if one.ndim == 2 else one for key, one in weights.items()}, "in.pth")
        save(weights, "like.pth")
        return weights

    def test_a_square_matrix_is_transposed_as_its_namesakes_are(self):
        weights = self.layers(bias=True)
        explorer.export("in.pth", "out.pth", like="like.pth")
        assert_holds("out.pth", weights)

    def test_a_square_matrix_that_nothing_settles_is_a_question(self):
        weights = self.layers(bias=False)
        with pytest.raises(explorer.ChoiceNeeded, match=r"h\.0\.attn\.c_proj") as refusal:
            explorer.export("in.pth", "out.pth", like="like.pth")
        explorer.export("in.pth", "out.pth", like="like.pth", layer=refusal.value.answers[0].value)
        assert_holds("out.pth", weights)

    def test_calling_a_matrix_a_linear_does_not_transpose_it(self):
        self.layers(bias=False)
        with pytest.raises(explorer.Refused, match="stays in one framework"):
            explorer.export("like.pth", "out.pth", like="like.pth", layer={"h.0.attn.c_proj": "linear"})


class TestPatterns:
    @pytest.mark.parametrize(
        ("rename", "wanted"),
        [
            ({"backbone.*.weight": "layers.*.kernel"}, "layers.2.kernel"),
            ({"*.2.": "net.*.last."}, "net.backbone.last.weight"),
            ({"*.*.*": "*_*_*"}, "backbone_2_weight"),
            ({"back*": "*"}, "bone.2.weight"),
            ({"backbone.": "*."}, "*.2.weight"),
        ],
    )
    def test_a_star_repeats_what_it_captured(self, trained, rename, wanted):
        explorer.export("in.pth", "out.pth", rename=rename)
        assert torch.equal(torch.load("out.pth")[wanted], trained.backbone[2].weight)

    def test_a_star_with_nothing_to_repeat_is_refused(self, trained):
        with pytest.raises(explorer.Refused, match="has more"):
            explorer.export("in.pth", "out.pth", rename={"backbone.*": "*.*"})

    def test_a_recipe_of_patterns_fits_a_deeper_model(self):
        for name, blocks in (("", 3), ("deep_", 12)):
            save(weights_of("separate", blocks), f"{name}in.pth")
            save(weights_of("interleaved", blocks, seed=1, root="llama"), f"{name}like.pdparams")
        options = {"like": "like.pdparams", "qkv": "separate:interleaved", "heads": 4}
        explorer.export("in.pth", "out.pdparams", save_recipe="fit.json", **options)
        assert 0 < len(json.loads(Path("fit.json").read_text())["pair"]) <= 6
        explorer.export("deep_in.pth", "deep.pdparams", recipe="fit.json", like="deep_like.pdparams")
        assert_holds("deep.pdparams", weights_of("interleaved", 12, root="llama"))


def test_a_modules_extra_state_moves_with_its_weights():
    torch.save({"old.weight": torch.rand(3, 4), "old._extra_state": {"scale": 2}}, "in.pth")
    torch.save({"new.weight": torch.rand(3, 4), "new._extra_state": {"scale": 1}}, "like.pth")
    assert not explorer.export("in.pth", "out.pth", like="like.pth").plan.warnings
    assert torch.load("out.pth")["new._extra_state"] == {"scale": 2}


def test_a_transpose_that_only_the_shape_shows_is_pointed_out():
    torch.save(nn.Sequential(nn.Linear(4, 6, bias=False)).state_dict(), "in.pth")
    template(nn.Sequential(nn.Linear(6, 4, bias=False)))
    (warning,) = explorer.export("in.pth", "out.pth", like="like.pth").plan.warnings
    assert warning.startswith("Transposed, as only that fits the template's shape: 0.weight.")


def test_paddles_two_names_for_a_weight_are_not_taken_for_two_weights():
    for path, name in (("in.pdparams", "old"), ("like.pdparams", "new")):
        paddle.save(pn.Sequential((name, pn.GRU(3, 4))).state_dict(), path)
    assert not explorer.export("in.pdparams", "out.pdparams", like="like.pdparams").plan.warnings
