import math
import random

import pytest

from explorer.analysis.model_map.cells import grid
from explorer.analysis.model_map.colouring import Colouring, Look, by_cell
from explorer.analysis.model_map.geometry import place
from explorer.analysis.model_map.layout import lay_out

MATRIX, VECTOR = (8, 8), (8,)
PROJECTIONS = ["q_proj", "k_proj", "v_proj", "o_proj"]


def weights(*layers):
    return {f"{name}.weight": VECTOR if "norm" in name or "bn" in name else MATRIX for name in layers}


def llama(blocks=12):
    roles = [*(f"self_attn.{name}" for name in PROJECTIONS), "mlp.gate_proj", "mlp.up_proj", "mlp.down_proj"]
    roles += ["input_layernorm", "post_attention_layernorm"]
    inside = (f"model.layers.{number}.{role}" for number in range(blocks) for role in roles)
    return weights(*sorted(["model.embed_tokens", *inside, "model.norm", "lm_head"]))


def stages_of(model_map):
    return [(stage.title, stage.blocks) for panel in model_map.panels for stage in panel.stages]


def test_sorted_blocks_go_across_in_number_order():
    (panel,) = lay_out(llama()).panels
    assert panel.stages[0].columns == [str(number) for number in range(12)]


def test_sorted_roles_go_down_in_the_models_own_order():
    (panel,) = lay_out(llama()).panels
    assert panel.rows[:7] == [*PROJECTIONS, "gate_proj", "up_proj", "down_proj"]


def test_shuffled_keys_give_the_same_rows_as_sorted_ones():
    shuffled = dict(random.Random(0).sample(list(llama().items()), len(llama())))
    assert lay_out(shuffled).panels[0].rows == lay_out(llama()).panels[0].rows


def test_what_lies_outside_the_blocks_is_in_the_strip():
    assert list(lay_out(llama()).strip.values()) == ["embed_tokens", "norm", "lm_head"]


@pytest.mark.parametrize(
    ("layers", "stages"),
    [
        (
            [
                f"layer{s}.{b}.{role}"
                for s in (1, 2)
                for b in range(s + 1)
                for role in ("conv1", "bn1", "conv2")
            ],
            [("layer1", 2), ("layer2", 3)],
        ),
        (
            [f"{half}.block.{b}.{role}" for half in ("encoder", "decoder") for b in (0, 1) for role in "qkv"],
            [("encoder", 2), ("decoder", 2)],
        ),
        ([f"blocks_{b}.{role}" for b in range(3) for role in ("attn", "mlp")], [("blocks", 3)]),
        ([f"features.{3 * b}" for b in range(10)], [("features", 10)]),
        ([f"linear_{b}" for b in range(13)], [("linear", 13)]),
        (
            [
                f"{way}_blocks.0.attentions.{b}.transformer_blocks.0.attn{a}.to_{role}"
                for way in ("down", "up")
                for b in (0, 1)
                for a in (1, 2)
                for role in "qkv"
            ],
            [("down", 2), ("up", 2)],
        ),
        ([f"h.{b}.experts.{e}.{role}" for b in (0, 1) for e in range(4) for role in "abc"], [("h", 2)]),
        (["fc1", "fc2", "fc3"], []),
    ],
    ids=["stages", "halves", "underscores", "sequential", "paddle", "unet", "experts", "no repeats"],
)
def test_blocks_are_found_however_they_are_numbered(layers, stages):
    assert stages_of(lay_out(weights(*layers))) == stages


def test_the_factors_of_an_adapter_share_their_layers_cell():
    keys = [f"h.{block}.attn.q.lora_{factor}.default.weight" for block in (0, 1) for factor in "AB"]
    assert [cell.keys for cell in lay_out(dict.fromkeys(keys, MATRIX)).cells] == [(*keys[:2],), (*keys[2:],)]


def test_thousands_of_blocks_share_columns():
    model_map = lay_out(weights(*(f"experts.{number}" for number in range(3000))))
    assert model_map.cells[1].name == "experts.50–99"


def random_shapes(seed):
    chance = random.Random(seed)
    words = [
        "0",
        "1",
        "2",
        "10",
        "layer1",
        "layer2",
        "blocks_3",
        "experts",
        "a",
        "",
        "weight",
        "a/b",
        "层",
        "\n",
    ]
    names = (
        ".".join(chance.choices(words, k=chance.randint(1, 5))) for _ in range(chance.choice([0, 1, 40, 600]))
    )
    return {name: chance.choice([(), (0,), VECTOR, MATRIX]) for name in names}


@pytest.mark.parametrize("seed", range(30))
def test_any_names_give_each_tensor_one_cell_within_the_width(seed):
    shapes = random_shapes(seed)
    drawing = place(lay_out(shapes), 700, 300, lambda text: 7 * len(text), 14)
    assert sorted(key for cell in drawing.cells for key in cell.keys) == sorted(shapes)
    assert all(0 <= box.x < box.x + box.width <= 700.001 for box in drawing.cells.values())


def test_norms_do_not_wash_out_the_matrices():
    model_map = lay_out(weights("a", "b", "norm"))
    figures = by_cell(model_map, {"a.weight": 0.01, "b.weight": 0.02, "norm.weight": 50})
    colouring = Colouring(figures, minor_apart=True)
    assert [colouring.shade(cell).level for cell in model_map.cells[:2]] == [0, 1]


def test_nan_zero_and_unknown_each_have_a_look_and_a_legend():
    cells = grid(["row"], "abcd").cells
    colouring = Colouring(dict(zip(cells, [math.nan, 0, None, 2.0], strict=True)))
    looks = [Look.NOT_FINITE, Look.ZERO, Look.UNKNOWN, Look.VALUE]
    assert [colouring.shade(cell).look for cell in cells] == looks
    assert {entry.shade.look for entry in colouring.legend()} == set(looks)


def test_a_nan_in_a_bias_shows_in_its_layers_cell():
    model_map = lay_out({"fc.weight": MATRIX, "fc.bias": VECTOR})
    (figure,) = by_cell(model_map, {"fc.weight": 1, "fc.bias": math.nan}, main_only=True).values()
    assert math.isnan(figure)


def test_a_cell_is_not_zero_while_one_of_its_tensors_is_unknown():
    model_map = lay_out({"fc.weight": MATRIX, "fc.bias": VECTOR})
    assert list(by_cell(model_map, {"fc.weight": 0, "fc.bias": None}).values()) == [None]
