"""The words by which authors say what a layer is for. No model's names are listed here."""

import re


def _by_spelling(**spellings: str) -> dict[str, str]:
    return {spelling: word for word, listed in spellings.items() for spelling in (word, *listed.split())}


# Several words that say one thing. Each is replaced by its group's name.
PHRASES = re.compile(
    r"(?<![a-z])(?:"
    r"(?P<norm>(?:layer|batch|group|rms|instance)_?norm)"
    r"|(?P<postattn>post_(?:self_)?att(?:n|ention))"
    r"|(?P<postmlp>post_(?:feed_?forward|ffn|ffw|mlp))"
    r"|(?P<mlp>feed_?forward|dense_relu_dense)"
    r"|(?P<cross_attn>(?:encoder|enc_dec|enc|src|cross|x)_?att(?:n|ention))"
    r"|(?P<shortcut>conv_down|down_sample|short_cut)"
    r"|(?P<se>squeeze_?excit(?:e|ation))"
    r"|(?P<type>token_type)"
    r"|(?P<qkv>w_pack)"
    r"|(?P<depthwise>depth_?wise|dwconv)"
    r")(?![a-z])"
)
# Not translated: words in the names of layers.
SYNONYMS = _by_spelling(
    attn="attention att mha mhsa msa sa",
    mlp="ffn ff ffw",
    norm="ln bn gn normalization",
    conv="convolution",
    dist="distill distillation",
    linear="lin fc dense",
    proj="projection",
    out="output o wo",
    q="query queries wq qs",
    k="key wk ks",
    v="value wv vs",
    qkv="wqkv",
    kv="wkv",
    shortcut="short skip downsample",
    encoder="enc src source",
    decoder="dec tgt trg target",
    embed="embedding emb embd embeds",
    word="token tok vocab wte",
    pos="position positional wpe pe",
    type="segment sent",
    pooler="pooled",
    classifier="classification clf",
    cls="class",
    box="bbox reg",
    mean="mu",
    var="logvar sigma std variance",
    text="txt",
    context="ctx add added",
    image="img vision visual",
    depthwise="dw",
    pointwise="pw pwconv",
    last="final",
    before="pre input",
    after="post",
    block="blk",
)
# Outside the blocks, layers with a word of each half of one of these are not for the same thing.
OPPOSITES = (
    ({"embed", "stem", "first", "before", "in"}, {"last", "after", "head", "out"}),
    ({"mean"}, {"var"}),
    ({"box"}, {"classifier", "cls", "score"}),
    ({"text"}, {"image"}),
    ({"actor", "policy"}, {"critic", "v"}),
)
# Heads that work side by side, and so are declared in any order.
PARALLEL_WORDS = frozenset({"mean", "var", "box", "actor", "critic", "policy"})
# These numbers give a role, and no order.
NAMED_BY_NUMBER = {"wi_0": "gate", "wi_1": "up"}
# What sort of layer it is, which its shape says better.
LAYER_WORDS = frozenset({"conv", "norm", "linear", "proj", "w", "cv"})
# These say nothing about what a layer is for.
FILLERS = LAYER_WORDS | {
    *(
        "layer",
        "block",
        "model",
        "module",
        "net",
        "func",
        "feature",
        "to",
        "c",
        "fused",
        "base",
        "weight",
        "bias",
    )
}
