"""Random architectures, each written down by two authors, with the true mapping between the two.

Nothing here knows how matching works. The synonyms are those of public libraries.
"""

import random
import string
from itertools import count
from typing import NamedTuple

from explorer.convert.matching.model import Model

# For each set of siblings, the ways in which libraries name them. A dot nests.
SPELLINGS = {
    ("q", "k", "v", "o"): [
        ("q_proj", "k_proj", "v_proj", "o_proj"),
        ("q_proj", "k_proj", "v_proj", "out_proj"),
        ("self.query", "self.key", "self.value", "output.dense"),
        ("wq", "wk", "wv", "wo"),
        ("to_q", "to_k", "to_v", "to_out.0"),
        ("q_lin", "k_lin", "v_lin", "out_lin"),
        ("linear_q", "linear_k", "linear_v", "linear_out"),
        ("q", "k", "v", "proj"),
    ],
    ("qkv",): [("qkv",), ("qkv_proj",), ("to_qkv",), ("query_key_value",), ("Wqkv",)],
    ("attention",): [("attn",), ("self_attn",), ("attention",), ("self_attention",)],
    ("cross",): [("cross_attn",), ("encoder_attn",), ("crossattention",), ("cross_attention",)],
    ("mlp",): [("mlp",), ("ffn",), ("feed_forward",), ("ff",)],
    ("widen", "narrow"): [("fc1", "fc2"), ("linear1", "linear2"), ("c_fc", "c_proj"), ("wi", "wo")],
    ("gate", "up", "down"): [
        ("gate_proj", "up_proj", "down_proj"),
        ("w1", "w3", "w2"),
        ("gate", "up", "down"),
    ],
    ("gate_up",): [("gate_up_proj",), ("gate_up_fused_proj",)],
    ("first_norm", "second_norm"): [
        ("norm1", "norm2"),
        ("ln_1", "ln_2"),
        ("layer_norm1", "layer_norm2"),
        ("input_layernorm", "post_attention_layernorm"),
        ("attention_norm", "ffn_norm"),
        ("layernorm_before", "layernorm_after"),
    ],
    ("conv_a", "bn_a", "conv_b", "bn_b", "conv_c", "bn_c"): [
        ("conv1", "bn1", "conv2", "bn2", "conv3", "bn3"),
        ("conv0.conv", "conv0.bn", "conv1.conv", "conv1.bn", "conv2.conv", "conv2.bn"),
        (
            "branch2a.conv",
            "branch2a.norm",
            "branch2b.conv",
            "branch2b.norm",
            "branch2c.conv",
            "branch2c.norm",
        ),
        tuple(f"layer.{at}.{name}" for at in range(3) for name in ("convolution", "normalization")),
    ],
    ("short_conv", "short_bn"): [
        ("downsample.0", "downsample.1"),
        ("shortcut.convolution", "shortcut.normalization"),
        ("short.conv", "short.bn"),
    ],
    ("squeeze", "excite"): [("se.fc1", "se.fc2"), ("se.conv_reduce", "se.conv_expand")],
    ("stem_conv", "stem_bn"): [("conv1", "bn1"), ("stem.0", "stem.1"), ("stem.conv", "stem.norm")],
    ("words", "positions"): [
        ("wte", "wpe"),
        ("embeddings.word_embeddings", "embeddings.position_embeddings"),
        ("embed_tokens", "embed_positions"),
        ("tok_emb", "pos_emb"),
    ],
    ("blocks",): [("blocks",), ("layers",), ("h",), ("layer",), ("transformer.resblocks",)],
    ("stages",): [("stages",), ("layers",), ("features",), ("levels",)],
    ("encoder", "decoder"): [("encoder", "decoder"), ("enc", "dec")],
    ("last_norm",): [("norm",), ("ln_f",), ("final_layer_norm",), ("final_norm",)],
    ("head",): [("head",), ("fc",), ("classifier",), ("head.fc",)],
    ("pooler",): [("pooler.dense",), ("pooler",)],
}
WRAPPERS = ("", "", "module.", "model.", "backbone.", "net.body.")


class Layer(NamedTuple):
    # Roles and block numbers.
    path: tuple
    kind: str
    # As torch stores the weight.
    shape: tuple
    has_bias: bool = True

    @property
    def block(self):
        return tuple(step for step in self.path if isinstance(step, int))


class Author(NamedTuple):
    """How one side is written. Block numbers always rise with depth, whatever else is lost."""

    # "roles", "opaque" (meaningless words), "mixed" (some of each) or "numbered" (a block is a Sequential).
    names: str
    # "true", "shuffled" (siblings are declared in another order, the same in each block) or "sorted".
    order: str
    is_paddle: bool
    fuses: bool


class Pair(NamedTuple):
    source: Model
    target: Model
    authors: tuple[Author, Author]
    # By each key of the target: the keys of the source that make it.
    truth: dict[str, tuple[str, ...]]
    # By key: the architecture's layers that it holds. Several are fused.
    source_layers: dict[str, tuple[Layer, ...]]
    target_layers: dict[str, tuple[Layer, ...]]


def transformer(rng):
    width = rng.choice((16, 24, 32))
    kv, hidden = rng.choice((width, width, width // 2)), rng.choice((width, 2 * width, 3 * width, 4 * width))
    bias, is_gated, norms_first = (rng.random() < chance for chance in (0.6, 0.4, 0.5))

    def attention(*path):
        sizes = {"q": width, "k": kv, "v": kv, "o": width}
        return [Layer((*path, role), "linear", (size, width), bias) for role, size in sizes.items()]

    def block(*path, crosses):
        wide = [(role, (hidden, width)) for role in (("gate", "up") if is_gated else ("widen",))]
        narrow = ("down" if is_gated else "narrow", (width, hidden))
        mlp = [Layer((*path, "mlp", role), "linear", shape, bias) for role, shape in (*wide, narrow)]
        first, second = (
            Layer((*path, role), "norm", (width,), bias) for role in ("first_norm", "second_norm")
        )
        mixing = attention(*path, "attention") + (attention(*path, "cross") if crosses else [])
        return [first, *mixing, second, *mlp] if norms_first else [*mixing, first, *mlp, second]

    yield Layer(("words",), "embedding", (101, width), False)
    if rng.random() < 0.6:
        yield Layer(("positions",), "embedding", (rng.choice((40, 101)), width), False)
    for stack in rng.choice(([()], [()], [("encoder",), ("decoder",)])):
        crosses = stack == ("decoder",) and rng.random() < 0.6
        for number in range(rng.choice((1, 2, 3, 4, 12))):
            yield from block(*stack, "blocks", number, crosses=crosses)
        yield Layer((*stack, "last_norm"), "norm", (width,), bias)
    if rng.random() < 0.3:
        yield Layer(("pooler",), "linear", (width, width))
    yield Layer(("head",), "linear", (10, width))


def convolutional(rng):
    width, is_bottleneck, excites = rng.choice((8, 16)), rng.random() < 0.5, rng.random() < 0.3

    def unit(path, conv, norm, *shape):
        return [Layer((*path, conv), "conv", shape, False), Layer((*path, norm), "batchnorm", shape[:1])]

    yield from unit((), "stem_conv", "stem_bn", width, 3, 3, 3)
    for stage in range(rng.randint(1, 4)):
        out = width * rng.choice((1, 2, 2))
        inner = out // rng.choice((1, 2, 4))
        for number in range(rng.choice((1, 2, 2, 3, 11))):
            path = ("stages", stage, number)
            sizes = [(inner, width, 1), (inner, inner, 3), (out, inner, 1)]
            sizes = sizes if is_bottleneck else [(out, width, 3), (out, out, 3)]
            for letter, (rows, columns, kernel) in zip("abc", sizes, strict=False):
                yield from unit(path, f"conv_{letter}", f"bn_{letter}", rows, columns, kernel, kernel)
            if excites:
                yield Layer((*path, "squeeze"), "conv", (4, out, 1, 1))
                yield Layer((*path, "excite"), "conv", (out, 4, 1, 1))
            if out != width or (not number and rng.random() < 0.5):
                yield from unit(path, "short_conv", "short_bn", out, width, 1, 1)
            width = out
    yield Layer(("head",), "linear", (10, width))


def _fused(layers):
    """Groups of layers, each with the path under which it is stored."""
    groups = {}
    for layer in layers:
        *parent, role = layer.path
        if role in ("q", "k", "v") and parent[-1] == "attention":
            role = "qkv"
        groups.setdefault((*parent, "gate_up" if role in ("gate", "up") else role), []).append(layer)
    return groups


def _shuffled(paths, rng):
    """Blocks stay in order, and so does what a library would keep together."""
    ranks = {role: rng.random() for roles in SPELLINGS for role in roles}
    for first, second in [*((f"conv_{one}", f"bn_{one}") for one in "abc"), ("short_conv", "short_bn")]:
        ranks[second] = ranks[first]
    return sorted(paths, key=lambda path: [ranks.get(step, step) for step in path])


def _vocabulary(author, rng):
    words = {}
    for roles, spellings in SPELLINGS.items():
        words |= zip(roles, rng.choice(spellings), strict=True)
    if author.fuses and words["down"] == "w2":
        words["down"] = "down_proj"
    consonants = sorted(set(string.ascii_lowercase) - set("aeiouqkvw"))
    nonsense = iter(rng.sample([f"z{a}y{b}x" for a in consonants for b in consonants], len(words)))
    chance = {"opaque": 1, "mixed": 0.3}.get(author.names, 0)
    return {role: next(nonsense) if rng.random() < chance else word for role, word in words.items()}


def _names(paths, author, rng):
    words, wrapper = _vocabulary(author, rng), rng.choice(WRAPPERS)
    first, stages = rng.choice((0, 0, 1)), rng.choice(("nested", "suffix", "letters", "flat", "wrapped"))
    if "stages" in paths[-2] and rng.random() < 0.3:
        first = 2
    places, blocks, names = {}, {}, {}
    for path in paths:
        numbered = max((at + 1 for at, step in enumerate(path) if isinstance(step, int)), default=0)
        outer, inner = path[:numbered], [words[role] for role in path[numbered:]]
        if outer and author.names == "numbered":
            inner = [str(next(places.setdefault(outer, count())))]
        steps = [words.get(step) or str(step + first) for step in outer]
        if "stages" in outer:
            name, stage, number = words["stages"], outer[1] + first, outer[2]
            steps = {
                "nested": [f"{name}.{stage}.{number}"],
                "wrapped": [f"{name}.{stage}.{words['blocks']}.{number}"],
                "suffix": [f"{name}{stage}.{number}"],
                "letters": [f"res{stage}.res{stage}{string.ascii_lowercase[number]}"],
                "flat": [f"{name}.{blocks.setdefault(outer, len(blocks) + first)}"],
            }[stages]
        names[path] = ("" if path == ("head",) else wrapper) + ".".join([*steps, *inner])
    return names


def _leaves(layers, is_paddle):
    """For each of a layer's tensors: torch's name for it, this framework's, and its shape."""
    first = layers[0]
    shape = (sum(layer.shape[0] for layer in layers), *first.shape[1:])
    yield "weight", "weight", shape[::-1] if is_paddle and first.kind == "linear" else shape
    if first.has_bias:
        yield "bias", "bias", shape[:1]
    if first.kind == "batchnorm":
        yield "running_mean", "_mean" if is_paddle else "running_mean", shape
        yield "running_var", "_variance" if is_paddle else "running_var", shape
        if not is_paddle:
            yield "num_batches_tracked", "num_batches_tracked", ()


def written(layers, author, rng):
    """The model, and by each of its keys the layers that it holds and torch's name for the tensor."""
    groups = _fused(layers) if author.fuses else {layer.path: [layer] for layer in layers}
    names = _names(list(groups), author, rng)
    shapes, held = {}, {}
    for path in _shuffled(groups, rng) if author.order == "shuffled" else groups:
        for meaning, leaf, shape in _leaves(groups[path], author.is_paddle):
            key = f"{names[path]}.{leaf}"
            shapes[key], held[key] = shape, (tuple(groups[path]), meaning)
    if author.order == "sorted":
        shapes = dict(sorted(shapes.items()))
    return Model(shapes, author.is_paddle), held


def pair_of(layers, authors, rng):
    # A pooler is what a target has no place for.
    source, in_source = written(layers, authors[0], rng)
    target, in_target = written([one for one in layers if one.path != ("pooler",)], authors[1], rng)
    keys = {(layer, meaning): key for key, (held, meaning) in in_source.items() for layer in held}
    truth = {
        key: tuple(dict.fromkeys(keys[layer, meaning] for layer in held if (layer, meaning) in keys))
        for key, (held, meaning) in in_target.items()
    }
    source_layers, target_layers = (
        {key: one[0] for key, one in side.items()} for side in (in_source, in_target)
    )
    return Pair(source, target, authors, truth, source_layers, target_layers)


def random_pair(seed, names, order):
    """One author writes role names in the true order. The other, source or target, writes as is asked."""
    rng = random.Random(f"{seed} {names} {order}")
    layers = list(rng.choice((transformer, convolutional))(rng))
    authors = [
        Author(*style, is_paddle=rng.random() < 0.4, fuses=names == "roles" and rng.random() < 0.3)
        for style in (("roles", "true"), (names, order))
    ]
    rng.shuffle(authors)
    return pair_of(layers, tuple(authors), rng)
