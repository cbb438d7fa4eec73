"""Names in the folders of the Trainer and accelerate, where safetensors has sorted the keys."""

import random
from itertools import chain, combinations, permutations, product

import pytest
import torch

import explorer
from explorer.training.naming.architectures import Architecture
from explorer.training.naming.arrangements import Leaf, possible_weights
from explorer.training.naming.model_order import ModelOrder
from explorer.training.naming.modules import module_tree
from tests.support import RUNS
from tests.training.naming.folders import by_rank, llama, possible_names, save_folder
from tests.training.runs import names_in

LLAMA = {"model_type": "llama", "transformers_version": "5.27.1"}
FAMILIAR = ["q_proj", "k_proj", "v_proj", "o_proj", "mlp", "self_attn", "norm", "encoder", "decoder", "dense"]


def random_module(rng, depth):
    """The shapes of its parameters in order. It has familiar names, in an order of its own."""
    if depth == 0 or rng.random() < 0.3:
        shape = rng.choice([(2, 2), (2, 2), (3, 2), (2,)])
        return {"weight": shape, "bias": shape[:1]} if rng.random() < 0.5 else {"weight": shape}
    if rng.random() < 0.35:
        block = random_module(rng, depth - 1)
        children = dict.fromkeys(range(rng.choice([2, 3, 11] if len(block) < 4 else [2])), block)
    else:
        children = {name: random_module(rng, depth - 1) for name in rng.sample(FAMILIAR, rng.randint(1, 3))}
    own = {"scale": (2,)} if rng.random() < 0.2 else {}
    return own | {f"{name}.{key}": shape for name, child in children.items() for key, shape in child.items()}


def test_random_models_in_an_order_of_their_own_never_get_a_wrong_name():
    named = total = 0
    for seed in range(80):
        rng = random.Random(seed)
        shapes = {f"net.{key}": shape for key, shape in random_module(rng, 3).items()}
        frozen = rng.choice([0, 0, 0.2])
        trained = {key: shape for key, shape in shapes.items() if rng.random() >= frozen} or shapes
        exempt = rng.choice([lambda key, _: "bias" in key or "norm" in key, lambda _, shape: len(shape) < 2])
        groups = [[key for key in trained if exempt(key, shapes[key]) == side] for side in (False, True)]
        groups = rng.choice([groups, groups, [list(trained)]])
        folder = save_folder(
            shapes,
            groups,
            rng.choice([None, {"model_type": "mine"}]),
            by_trainer=seed % 2 == 0,
            stateless=rng.sample(list(trained), rng.choice([0, 0, 1])),
        )
        for possible, true in zip(possible_names(folder), chain(*groups), strict=True):
            assert possible is None or true in possible, seed
            named, total = named + (possible == [true]), total + 1
    assert named > total / 4


def every_order(module):
    """Of the keys: the module's own weights first, and then its children."""
    if isinstance(module, str):
        return [[module]]
    own = [name for name, child in module.items() if isinstance(child, str)]
    others = [name for name in module if name not in own]
    sequences = [sorted(others, key=int)] if all(map(str.isdigit, others)) else permutations(others)
    return [
        list(chain(*parts))
        for sequence in sequences
        for parts in product(*(every_order(module[name]) for name in (*own, *sequence)))
    ]


def test_the_search_finds_just_what_trying_every_order_finds():
    tried = 0
    for seed in range(300):
        rng = random.Random(seed)
        shapes = random_module(rng, 2)
        if not 2 < len(shapes) < 8:
            continue
        tried += 1
        frozen = rng.choice([0, 0.2])
        wanted = [shape for shape in shapes.values() if rng.random() >= frozen]
        tree = module_tree(shapes)
        fits = [
            keys
            for order in every_order(tree)
            for keys in combinations(order, len(wanted))
            if [shapes[key] for key in keys] == wanted
        ]
        leaves = {key: Leaf(shape, (0,), True) for key, shape in shapes.items()}
        block, keys = ModelOrder(Architecture(frozenset(), {}), False).arranged(tree, leaves)
        found = possible_weights(block, wanted, [range(len(wanted))])
        assert [{key for leaf in own for key in keys[leaf]} for own in found] == list(
            map(set, zip(*fits, strict=True))
        )
    assert tried > 50


@pytest.mark.parametrize("how", [{"config": LLAMA}, {"by_trainer": False}])
def test_a_known_architecture_is_named_in_full(how):
    shapes = llama(layers=12)
    assert names_in(save_folder(shapes, by_rank(shapes), **how)) == list(chain(*by_rank(shapes)))


def test_such_names_are_marked_as_inferred():
    (optimizer,) = explorer.info(save_folder(llama(), by_rank(llama()), LLAMA))["optimizers"]
    assert set(optimizer["groups"][0]["certainty"]) == {"inferred"}


@pytest.mark.parametrize(
    "config",
    [
        None,
        {},
        {"model_type": "mine"},
        {"model_type": ["llama"]},
        {"model_type": "mine", "text_config": LLAMA},
    ],
)
def test_familiar_roles_in_a_custom_model_stay_open(config):
    shapes = llama(attention="ovkq")
    found = possible_names(save_folder(shapes, by_rank(shapes), config))
    assert sorted(found[1]) == [f"model.layers.0.self_attn.{role}_proj.weight" for role in "koqv"]


def test_an_order_that_the_shapes_contradict_is_trusted_nowhere():
    mlp = {"down_proj.weight": (4, 6), "up_proj.weight": (6, 4), "gate_proj.weight": (6, 4)}
    shapes = llama(attention="ovkq", mlp=mlp)
    assert names_in(save_folder(shapes, by_rank(shapes), LLAMA))[1:6] == [
        *[None] * 4,
        "model.layers.0.mlp.down_proj.weight",
    ]


def test_a_frozen_block_leaves_the_block_numbers_open():
    shapes = llama(layers=3)
    trained = {key: shape for key, shape in shapes.items() if not key.startswith("model.layers.0")}
    assert set(names_in(save_folder(shapes, by_rank(trained), LLAMA))[1:15]) == {None}


def test_groups_that_a_script_listed_alphabetically_get_no_wrong_name():
    shapes = {f"layers.{at}.{key}": shape for at in range(12) for key, shape in (("w", (2, 2)), ("b", (2,)))}
    groups = list(map(sorted, by_rank(shapes)))
    found = possible_names(save_folder(shapes, groups, by_trainer=False))
    assert all(true in possible for true, possible in zip(chain(*groups), found, strict=True))


@pytest.mark.parametrize(
    "keys", [["a", "a.b", "c"], ["a." * 3000 + "b", "c", "d"], ["", ".", "9" * 5000 + ".a"]]
)
def test_keys_that_no_model_has_leave_the_names_open(keys):
    assert set(names_in(save_folder(dict.fromkeys(keys, (2, 2)), [keys, []], LLAMA))) == {None}


def test_countless_possible_orders_end_the_search():
    shapes = {f"part_{at}.weight": (at + 1, 2) for at in range(40)}
    folder = save_folder(shapes, [list(shapes), []], stateless=list(shapes)[1:])
    assert names_in(folder) == ["part_0.weight", *[None] * 39]


@pytest.mark.parametrize("run", ["hf_trainer/ada*/checkpoint-4", "peft/trainer/*-4", "fsdp/accelerate/*_4"])
def test_the_sample_runs_are_named_in_full(run):
    for folder in list(RUNS.glob(run)) or pytest.skip("there are no sample runs"):
        assert None not in names_in(folder)


def groups_after(folder, **edit):
    explorer.edit(folder, "edited", force=True, **edit)
    return [group["params"] for group in torch.load("edited/optimizer.pt")["param_groups"]]


@pytest.fixture
def custom():
    """Its blocks are settled, but not the roles within them."""
    return save_folder(llama(), by_rank(llama()))


def test_a_block_can_be_selected_though_its_roles_are_open(custom):
    assert groups_after(custom, lr_mult={"*.1.self_attn.*": 0.1})[2:] == [[8, 9, 10, 11]]


def test_a_second_selector_works_after_the_first_has_split_the_groups(custom):
    found = groups_after(custom, lr_mult={"*.1.self_attn.*": 0.1, "*.0.self_attn.*": 0.2})
    assert found[2:] == [[8, 9, 10, 11], [1, 2, 3, 4]]


def test_an_edited_folder_keeps_the_candidates(custom):
    before = possible_names(custom)
    order = chain(*groups_after(custom, lr_mult={"*.1.self_attn.*": 0.1}))
    assert possible_names("edited") == [before[position] for position in order]


def test_a_diff_lines_up_open_slots_after_a_split(custom, ckpt):
    groups_after(custom, lr_mult={"*.self_attn.*": 0.1})
    assert "reshaped" not in ckpt("diff", custom, "edited", status=1).out


@pytest.mark.parametrize(
    ("selector", "wider"),
    [("*.q_proj.*", "model.layers.*.self_attn.*"), ("model.layers.1.mlp.up_proj", "model.layers.1.mlp.*")],
)
def test_a_selector_that_depends_on_an_open_choice_is_refused_with_one_that_works(custom, selector, wider):
    with pytest.raises(explorer.Refused, match="do not settle which parameter") as refusal:
        groups_after(custom, lr_mult={selector: 2})
    assert f'"{wider}"' in str(refusal.value)
    assert len(groups_after(custom, lr_mult={wider: 2})) == 3


def test_dropping_all_the_candidates_of_a_slot_clears_its_state(custom):
    explorer.export(custom, "out.pt", drop=["model.layers.1.self_attn"])
    assert set(range(21)) - torch.load("out.pt")["optimizer.pt"]["state"].keys() == {8, 9, 10, 11}


def test_dropping_one_of_the_candidates_is_refused(custom):
    with pytest.raises(explorer.Refused, match="does not settle which optimizer state"):
        explorer.export(custom, "out.pt", drop=["*.q_proj.*"])


@pytest.fixture
def experts():
    """Saved with a weight for each expert, and trained with two parameters for them all."""
    saved = {"gate.weight": (3, 4)}
    for number, (role, shape) in product(range(3), {"gate": (5, 4), "up": (5, 4), "down": (4, 5)}.items()):
        saved[f"experts.{number}.{role}_proj.weight"] = shape
    trained = {"experts.gate_up_proj": (3, 10, 4), "experts.down_proj": (3, 4, 5), "gate.weight": (3, 4)}
    shapes = llama(mlp=trained)
    groups = [[shapes[key] for key in group] for group in by_rank(shapes)]
    return save_folder(llama(mlp=saved), groups, {**LLAMA, "model_type": "qwen3_moe"})


def test_experts_that_are_trained_as_one_parameter_get_its_name(experts):
    assert names_in(experts)[5:7] == [f"model.layers.0.mlp.experts.{one}_proj" for one in ("gate_up", "down")]


def test_such_experts_can_be_selected_by_their_saved_keys(experts):
    assert groups_after(experts, lr_mult={"*.down_proj.weight": 2})[2:] == [[6, 13]]


def test_one_of_such_experts_cannot_be_selected(experts):
    with pytest.raises(explorer.Refused, match="trains it as one parameter"):
        groups_after(experts, lr_mult={"*.experts.1.*": 2})


def test_such_experts_do_not_pass_for_untrained(experts):
    with pytest.raises(explorer.Refused, match="matches no weight outside"):
        groups_after(experts, add_group=["*.experts.*"])
