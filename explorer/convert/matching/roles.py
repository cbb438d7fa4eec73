"""What a layer is for, as far as its name says. Layers of conflicting roles are never paired."""

from collections.abc import Sequence
from enum import StrEnum
from functools import lru_cache

from explorer.convert.matching.segments import segment
from explorer.convert.matching.vocabulary import FILLERS

_NEAR = 3
# How many answers `stage_of` has.
STAGES = 7


class Role(StrEnum):
    NONE = ""
    Q = "q"
    K = "k"
    V = "v"
    QKV = "qkv"
    KV = "kv"
    QK = "qk"
    OUT = "out"
    GATE = "gate"
    UP = "up"
    GATE_UP = "gateup"
    DOWN = "down"
    WORDS = "word"
    POSITIONS = "pos"
    TYPES = "type"
    # A language model's last layer, and the layers that its head has before that.
    LM_HEAD = "lm"
    LM_TRANSFORM = "transform"
    POOLER = "pooler"
    CLASSIFIER = "classifier"


# The parts of each fused role, in their usual order.
FUSED = {
    Role.QKV: (Role.Q, Role.K, Role.V),
    Role.KV: (Role.K, Role.V),
    Role.QK: (Role.Q, Role.K),
    Role.GATE_UP: (Role.GATE, Role.UP),
}
_ATTENTION = frozenset({Role.Q, Role.K, Role.V, Role.QKV, Role.KV, Role.QK})
PROJECTIONS = _ATTENTION | {Role.OUT, Role.GATE, Role.UP, Role.GATE_UP, Role.DOWN}
TABLES = frozenset({Role.WORDS, Role.POSITIONS, Role.TYPES})
_SPELLED = {role.value: role for role in PROJECTIONS - {Role.OUT}} | {"upgate": Role.GATE_UP}
_TABLE_NAMES = frozenset(
    {"wte", "wpe", "tok", "token", "tokens", "word", "words", "pos", "position", "positions"}
)
_AROUND_A_ROLE = FILLERS | {"attn", "mlp"}
_COMPATIBLE = {
    frozenset(pair)
    for pair in (
        (Role.LM_HEAD, Role.CLASSIFIER),
        (Role.POOLER, Role.CLASSIFIER),
        # A layer called attn.proj may be the one that makes q, k and v.
        (Role.OUT, Role.QKV),
        (Role.UP, Role.GATE_UP),
    )
}


def conflict(one: Role, other: Role) -> bool:
    return bool(one and other) and one != other and frozenset((one, other)) not in _COMPATIBLE


def attention_roles(name: str) -> tuple[str, ...]:
    """The parts of a fused attention layer, by its name or one of its keys. Empty for any other."""
    for text in reversed(name.split(".")[-_NEAR:]):
        if text in ("c_attn", "in_proj_weight", "in_proj_bias"):
            return FUSED[Role.QKV]
        if (role := _spelled(text)) in _ATTENTION and "norm" not in segment(text).words:
            return FUSED.get(role, ())
    return ()


@lru_cache(maxsize=1 << 12)
def _spelled(text: str) -> Role:
    """The role that a segment spells and says nothing else: to_q, but not q_a_proj or query_embed."""
    words, numbers, _ = segment(text)
    telling = "".join([word for word in words if word not in _AROUND_A_ROLE])
    return Role.NONE if numbers else _SPELLED.get(telling, Role.NONE)


def role_of(path: Sequence[str], size: Sequence[int], has_bias: bool) -> Role:
    """`size` has a matrix's outputs first."""
    near = path[-_NEAR:]
    for text in reversed(near):
        if (role := _spelled(text)) and (role in _ATTENTION or (len(size) == 2 and text == path[-1])):
            return role
    if not near:
        return Role.NONE
    if len(size) == 2 and (role := _matrix_role(near, size, has_bias)):
        return role
    return _head_role(near, size) if len(path) <= _NEAR + 1 else Role.NONE


def _matrix_role(near: Sequence[str], size: Sequence[int], has_bias: bool) -> Role:
    outputs, inputs = size
    own = segment(near[-1])
    if near[-1] == "c_attn":
        return Role.KV if outputs == 2 * inputs else Role.QKV
    if near[-1] == "in_proj" and outputs == 3 * inputs:
        return Role.QKV
    if not has_bias and (role := table_role(near[-1])):
        return role
    if own.numbers or any(word not in FILLERS and word not in ("out", "attn") for word in own.words):
        return Role.NONE
    for text in reversed(near):
        words, numbers, _ = segment(text)
        if "attn" in words:
            return Role.OUT if outputs <= inputs or "out" in own.words else Role.NONE
        if "mlp" in words or (numbers and text != near[-1]):
            break
    return Role.NONE


def table_role(text: str) -> Role:
    """What an embedding of this name looks up."""
    if text == "shared":
        return Role.WORDS
    words = set(segment(text).words)
    named = words - {"embed", "table"} - FILLERS
    is_table = "embed" in words or text in _TABLE_NAMES
    return Role(named.pop()) if is_table and len(named) == 1 and named <= TABLES else Role.NONE


def _head_role(near: Sequence[str], size: Sequence[int]) -> Role:
    words = {word for text in near for word in segment(text).words}
    if "pooler" in words:
        return Role.POOLER
    if words & {"lm", "mlm", "prediction"} or near[-1].startswith("vocab_"):
        if len(size) == 2 and (size[0] != size[1] or near[-1] in ("lm_head", "decoder")):
            return Role.LM_HEAD if "head" in words or size[0] > size[1] else Role.NONE
        return Role.LM_TRANSFORM if words & {"transform", "word"} or "lm_head" in near[:-1] else Role.NONE
    return Role.CLASSIFIER if "classifier" in words else Role.NONE


def stage_of(words: set[str]) -> int | None:
    """How early in a transformer's block a norm comes, by the words of its name within the block."""
    if "cross" in words:
        return 3
    if "postattn" in words:
        return 2
    if "postmlp" in words:
        return 6
    if "attn" in words:
        return 0 if "before" in words else 1
    if "mlp" in words:
        return 4 if "before" in words else 5
    if words & {"after", "out", "last"}:
        return 5
    return 0 if "before" in words else None


def half_of_mlp(words: set[str], all_words: frozenset[str]) -> int | None:
    """0 for the layer that widens, and 1 for the one that narrows again. Their shapes may not show it."""
    if "attn" in words or all_words.isdisjoint({"mlp", "intermediate", "out"}):
        return None
    if words & {"wi", "up", "in", "intermediate"} or words == {"c", "linear"}:
        return 0
    return 1 if words & {"out", "down"} or words == {"c", "proj"} else None
