"""Code that builds groups by rule. Each rule is made from the file's names, and gives exactly its group."""

import re
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from explorer.training.selecting.rules import Rule, RuleFinder, Term, Test

_WIDTH = 130
# Up to a comma that is not in a string.
_OUTSIDE_STRINGS = re.compile(r"""(?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|[^,'"])+(?:, ?)?|,""")
_VECTOR, _BIAS = "p.ndim <= 1", "name.endswith('bias')"
_OPPOSITES = {_VECTOR: "p.ndim > 1", _BIAS: f"not {_BIAS}"}
# More groups than this get a function for their settings, and not a line each.
_MAX_LISTED = 8


class Code(str):
    """An expression, among settings that are otherwise values."""

    def __repr__(self) -> str:
        return str(self)


class ScriptGroup(NamedTuple):
    names: list[str]
    settings: dict[str, Any]
    # The script's list that has the members in their order. None if only their names give that order.
    source: str | None = "named"


class LayerDecay(NamedTuple):
    # The setting that falls by `factor` from each block to the one before.
    key: str
    factor: float
    blocks: list[str]

    def depth_of(self, name: str) -> int:
        return next((depth for depth, block in enumerate(self.blocks[::-1]) if name.startswith(block)), 0)


class Conditions:
    """Turns sets of a model's parameters into Python conditions on `name` and `p`."""

    def __init__(self, ranks: Mapping[str, int]) -> None:
        self._positions = {name: position for position, name in enumerate(ranks)}
        traits = {
            _VECTOR: {position for position, rank in enumerate(ranks.values()) if rank <= 1},
            _BIAS: {position for position, name in enumerate(ranks) if name.endswith("bias")},
        }
        self._finder = RuleFinder(list(ranks), traits)

    def of(self, names: Sequence[str]) -> str:
        """Empty if they are all. Not translated: code."""
        return _condition(self._finder.rule_for({self._positions[name] for name in names}))


def _condition(rule: Rule) -> str:
    either = _tests(rule.included, negated=False)
    needed = _tests(rule.excluded, negated=True)
    if rule.trait:
        needed.append(rule.trait if rule.has_trait else _OPPOSITES[rule.trait])
    if len(either) > 1 and needed:
        either = [f"({' or '.join(either)})"]
    return " and ".join(filter(None, [" or ".join(either), *needed]))


def _tests(terms: Sequence[Term], negated: bool) -> list[str]:
    texts = {test: tuple(term.text for term in terms if term.test == test) for test in Test}
    no = "not " if negated else ""
    tests = [_OPPOSITES[trait] if negated else trait for trait in texts[Test.TRAIT]]
    for test, method in ((Test.STARTS, "startswith"), (Test.ENDS, "endswith")):
        if own := texts[test]:
            tests.append(f"{no}name.{method}({own[0] if len(own) == 1 else own!r})")
    tests += [f"{part!r} {no}in name" for part in texts[Test.CONTAINS]]
    if names := texts[Test.EQUALS]:
        tests.append(f"name {no}in {list(names)!r}")
    return tests


def wrapped(line: str) -> str:
    """Breaks a long line of code after commas, which is safe within its brackets and outside its strings."""
    if len(line) <= _WIDTH:
        return line
    pieces = _OUTSIDE_STRINGS.findall(line)
    indent = " " * (len(line) - len(line.lstrip()) + 4)
    lines = [""]
    for piece in pieces:
        if lines[-1].strip() and len(lines[-1]) + len(piece.rstrip()) > _WIDTH:
            lines.append(indent)
        lines[-1] += piece
    return "\n".join(one.rstrip() for one in lines)


def entry(members: str, settings: Mapping[str, Any]) -> str:
    """A group in a list of them. Not translated: code."""
    pairs = "".join(f", {key!r}: {value!r}" for key, value in settings.items())
    return wrapped(f"    {{'params': {members}{pairs}}},")


def groups_by_rule(
    ranks: Mapping[str, int], groups: list[ScriptGroup], decay: LayerDecay | None, in_any_order: bool = False
) -> str:
    """Makes `param_groups` from `named`, a list of names and parameters. Not translated: code.

    `ranks` has the number of axes of each parameter in that list, in its order.
    """
    lines = []
    trained = {name for group in groups for name in group.names}
    if len(trained) < len(ranks):
        condition = Conditions(ranks).of(list(trained))
        lines.append(wrapped(f"named = [(name, p) for name, p in named if {condition}]"))
        ranks = {name: rank for name, rank in ranks.items() if name in trained}
    conditions = Conditions(ranks)
    computed = (
        _computed(conditions, list(ranks), groups, decay, in_any_order)
        if decay or len(groups) > _MAX_LISTED
        else None
    )
    if computed:
        return "\n".join([*lines, *computed])
    if not all(group.source and group.names for group in groups):
        lines.append("parameters = dict(named)")
    lines.append("param_groups = [")
    for group in groups:
        if group.source and group.names:
            condition = conditions.of(group.names)
            members = f"[p for name, p in {group.source}{f' if {condition}' if condition else ''}]"
        else:
            members = f"[parameters[name] for name in {group.names!r}]"
        lines.append(entry(members, group.settings))
    return "\n".join([*lines, "]"])


def _computed(
    conditions: Conditions,
    names: list[str],
    groups: list[ScriptGroup],
    decay: LayerDecay | None,
    in_any_order: bool,
) -> list[str] | None:
    """A function gives each parameter its settings, and the groups follow from those.

    None if they do not. Not translated: code.
    """
    keys = [key for key in groups[0].settings if key != "name"]
    if not keys or any(not group.names or group.source != "named" for group in groups):
        return None
    if any(group.settings.keys() - {"name"} != set(keys) for group in groups):
        return None
    values = {name: group.settings for group in groups for name in group.names}
    steps, results = [], []
    computed: dict[str, list[Any]] = {name: [] for name in names}
    for key in keys:
        own = {name: values[name][key] for name in names}
        # An expression may use the script's own weight_decay.
        variable = "decay" if key == "weight_decay" else key
        if decay and key == decay.key:
            factors = {name: decay.factor ** decay.depth_of(name) for name in names}
            own = {name: _rounded(own[name] / factors[name], 10) for name in names}
            steps += _assignment(conditions, variable, own)
            steps.append(
                "depth = next((at for at, block in enumerate(blocks[::-1]) if name.startswith(block)), 0)"
            )
            results.append(f"float(f'{{{key} * {decay.factor!r} ** depth:.8g}}')")
            own = {name: _rounded(own[name] * factors[name], 8) for name in names}
        else:
            steps += _assignment(conditions, variable, own)
            results.append(variable)
        for name in names:
            computed[name].append(own[name])
    building = _building(keys, {name: tuple(own) for name, own in computed.items()}, groups, in_any_order)
    if building is None:
        return None
    function = textwrap.indent(
        "\n".join([*steps, f"return {', '.join(results)}{',' if len(results) == 1 else ''}"]), "    "
    )
    return [*([_blocks(decay.blocks)] if decay else []), "def settings(name, p):", function, *building]


def _rounded(value: float, digits: int) -> float:
    return float(f"{value:.{digits}g}")


def _assignment(conditions: Conditions, key: str, values: Mapping[str, Any]) -> list[str]:
    """The commonest value first, and then the exceptions."""
    by_value: dict[str, list[str]] = {}
    for name, value in values.items():
        by_value.setdefault(repr(value), []).append(name)
    usual, *others = sorted(by_value, key=lambda value: -len(by_value[value]))
    lines = [f"{key} = {usual}"]
    for value in others:
        lines += [wrapped(f"if {conditions.of(by_value[value])}:"), f"    {key} = {value}"]
    return lines


def _blocks(blocks: list[str]) -> str:
    """Not translated: code."""
    start = blocks[0].removesuffix("0.")
    if blocks == [f"{start}{number}." for number in range(len(blocks))]:
        return f"blocks = [{start!r} + f'{{number}}.' for number in range({len(blocks)})]"
    return wrapped(f"blocks = {blocks!r}")


def _building(
    keys: list[str], computed: dict[str, tuple[Any, ...]], groups: list[ScriptGroup], in_any_order: bool
) -> list[str] | None:
    """Does here what the code will do, and gives the code only if that makes the groups. Not translated."""
    wanted = [group.names for group in groups]
    settings = f"**dict(zip({keys!r}, {{}}))"
    if wanted == [[name] for name in computed]:
        return [
            f"param_groups = [{{'params': [p], {settings.format('settings(name, p)')}}} for name, p in named]"
        ]
    if any(type(value) is list for own in computed.values() for value in own):
        return None
    made: dict[tuple[Any, ...], list[str]] = {}
    for name, own in computed.items():
        made.setdefault(own, []).append(name)
    order = [computed[names[0]] for names in wanted]
    if [made[own] for own in order] != wanted:
        return None
    is_numeric = all(type(value) in (int, float, tuple) for own in order for value in own)
    listed = (
        "sorted(groups, reverse=True)" if is_numeric and order == sorted(order, reverse=True) else repr(order)
    )
    if in_any_order:
        listed = "groups"
    return [
        "groups = {}",
        "for name, p in named:",
        "    groups.setdefault(settings(name, p), []).append(p)",
        "param_groups = [",
        wrapped(f"    {{'params': groups[key], {settings.format('key')}}} for key in {listed}"),
        "]",
    ]
