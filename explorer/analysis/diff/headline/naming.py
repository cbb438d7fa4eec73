"""The fewest names for some of a model's tensors: "backbone", "layers.0–5", "q_proj" or "bias"."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from explorer.analysis.diff.modules import layer_of, modules_around
from explorer.core import text
from explorer.core.messages import tr

# More names than this do not make a headline.
FEW = 3


def widest_modules(names: Iterable[str], others: Iterable[str]) -> list[str]:
    """For each name, the widest module around it that holds none of `others`, or else the name itself."""
    mixed, widest = modules_around(others), []
    for name in names:
        while (outer := name.rpartition(".")[0]) and outer not in mixed:
            name = outer
        widest.append(name)
    return widest


def names_for(chosen: Collection[str], others: Collection[str]) -> list[str]:
    """They stand for all of `chosen`, and for none of `others`."""
    by_place = text.in_runs(widest_modules(chosen, others))
    if len(by_place) <= 1:
        return by_place
    roles, rest = _by_role(chosen, others)
    by_role = [*roles, *text.in_runs(widest_modules(rest, others))]
    return min(by_place, by_role, key=len)


def role_of(name: str) -> str:
    """What its layer is called in every block: "q_proj", or "to_out.0"."""
    *outer, last = layer_of(name).rsplit(".", 2)[-2:]
    return ".".join([*outer, last]) if last.isdecimal() else last


def _roles(name: str) -> tuple[str, ...]:
    """The likeliest first: "q_proj", "attn.q_proj", "bias", "q_proj.bias"."""
    parts = name.split(".")
    role = role_of(name)
    return role, ".".join(parts[-3:-1]) or role, parts[-1], f"{role}.{parts[-1]}"


def _by_role(chosen: Collection[str], others: Collection[str]) -> tuple[list[str], list[str]]:
    """The roles that recur and that only `chosen` have, and the names that those leave over."""
    excluded = {role for name in others for role in _roles(name)}
    members: dict[str, set[str]] = defaultdict(set)
    for name in chosen:
        for role in _roles(name):
            if role not in excluded:
                members[role].add(name)
    # A bare "weight" would be read as any weight.
    members.pop("weight", None)
    roles: list[str] = []
    left = set(chosen)
    while members and len(roles) < FEW:
        best = max(members, key=lambda role: len(members[role] & left))
        if len({layer_of(name) for name in members[best] & left}) < 2:
            break
        roles.append(best)
        left -= members.pop(best)
    return roles, [name for name in chosen if name in left]


def spelled(names: Sequence[str]) -> str:
    if not 1 < len(names) <= FEW:
        return text.some(names, FEW)
    # TRANSLATORS: the end of a list, as in "q_proj, k_proj and v_proj".
    return tr("{names} and {last}", names=text.listed(names[:-1]), last=names[-1])
