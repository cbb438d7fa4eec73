"""Works out from a count of heads how the rows of an attention weight are shared out."""

import re

from explorer.convert.fitting import configs
from explorer.convert.fitting.choices import Heads
from explorer.convert.fitting.questions import ASK_FOR_HEADS
from explorer.convert.fitting.runs import Grouping
from explorer.convert.fitting.side import Side
from explorer.convert.matching.results import Match, Parts
from explorer.core.errors import Refused
from explorer.core.messages import tr


def grouping_of(match: Match, source: Side, target: Side, chosen: Heads | None) -> Grouping | None:
    """None if neither the user nor a config gives the heads."""
    assert match.parts is not None
    side, key = (target, match.target) if match.how == "fuse" else (source, match.sources[0])
    weight = side.weights.tensors.get(re.sub(r"bias$", "weight", key), side.weights.tensors[key])
    lengths = weight.shape[:2] or (1,)
    rows = sum(match.parts.sizes) or max(lengths)
    width = lengths[-1] if lengths[0] == rows else lengths[0]
    if chosen:
        if found := _by_heads(match, chosen, rows, width):
            return found
        raise Refused(
            tr(
                "{key} cannot have {query} query heads and {key_value} key-value heads: q, k and v have "
                "{rows} rows. Those do not divide into such heads. Give the right counts with {heads}.",
                key=match.target,
                query=chosen.query,
                key_value=chosen.key_value or chosen.query,
                rows=" + ".join(map(str, match.parts.sizes or [rows])),
                heads=ASK_FOR_HEADS,
            )
        )
    stated = (heads for one in (source, target) for heads in configs.stated_heads(one, width))
    possible = {_by_heads(match, heads, rows, width) for heads in stated} - {None}
    return possible.pop() if len(possible) == 1 else None


def single_roles(parts: Parts) -> list[str]:
    """A part may be fused itself, as kv is beside q."""
    return [letter for role in parts.roles for letter in role or [role]]


def _by_heads(match: Match, heads: Heads, rows: int, width: int) -> Grouping | None:
    """None if the weight cannot have these heads."""
    parts, groups = match.parts, heads.key_value
    assert parts is not None
    roles = single_roles(parts)
    if match.how in ("fuse", "split"):
        counts = [len(role) or 1 for role in parts.roles]
        sizes = tuple(
            size // count for size, count in zip(parts.sizes, counts, strict=True) for _ in range(count)
        )
        by_role = dict(zip(roles, sizes, strict=True))
        query = by_role.get("q", by_role["k"])
        groups = groups or heads.query * by_role["k"] // (query or 1)
        if "q" in roles and (query % heads.query or query * groups != by_role["k"] * heads.query):
            return None
    else:
        if groups is None and rows != len(roles) * width:
            return None
        groups = groups or heads.query
        counts = [heads.query if role == "q" else groups for role in roles]
        sizes = tuple(count * (rows // sum(counts)) for count in counts)
    is_whole = groups and sum(sizes) == rows and not any(size % groups for size in sizes)
    return Grouping(sizes, groups) if is_whole and rows else None
