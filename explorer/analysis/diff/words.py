"""A measured comparison in words, and as plain data."""

import math
from collections import Counter, defaultdict
from typing import Any, NamedTuple

from explorer.analysis.diff.figures import Figures, together
from explorer.analysis.diff.pairs import STATUSES, Comparison, Pair
from explorer.core import text
from explorer.core.tree import join
from explorer.formats.pickles import danger
from explorer.formats.values import describe
from explorer.training.typed import as_data
from explorer.training.weights.state_dict import BUFFER_NAMES

# Each field of `Figures` that is shown, and its title.
FIGURES = {"rel_l2": "Relative L2", "max_abs": "Largest", "cosine": "Cosine", "share_changed": "Changed"}
_MAX_CLAUSES = 8


class Layer(NamedTuple):
    """A module's parameters together, or its buffers."""

    section: str
    name: str
    role: str
    figures: Figures


def total(pairs: list[Pair]) -> Figures:
    return together([pair.figures for pair in pairs if pair.figures])


def layers(comparison: Comparison) -> list[Layer]:
    members: dict[tuple[str, str, str], list[Pair]] = defaultdict(list)
    for pair in comparison.pairs:
        if pair.figures and pair.rolls_up and pair.role in ("parameter", "buffer"):
            members[pair.section, pair.name.rpartition(".")[0] or pair.name, pair.role].append(pair)
    return [Layer(*key, total(pairs)) for key, pairs in members.items()]


def top_modules(names: list[str]) -> list[str]:
    """For each weight, its module at the first level where the model branches."""
    split, depth = [name.split(".") for name in names], 0
    while split and all(len(parts) > depth + 2 and parts[depth] == split[0][depth] for parts in split):
        depth += 1
    return [".".join(parts[: depth + 1]) for parts in split]


def _module_clause(pairs: list[Pair]) -> str:
    counts = Counter(pair.status for pair in pairs)
    if reshaped := next((pair for pair in pairs if pair.status == "reshaped"), None):
        assert reshaped.a
        assert reshaped.b
        old, new = reshaped.a.tensor.shape, reshaped.b.tensor.shape
        moved = [(x, y) for x, y in zip(old, new, strict=False) if x != y]
        if reshaped.equal_transposed:
            return "transposed"
        return "reshaped {} -> {}".format(
            *moved[0] if len(old) == len(new) and len(moved) == 1 else map(text.shape, (old, new))
        )
    if all(pair.renamed for pair in pairs):
        return "renamed" if pairs[0].a else ""
    if len(counts) == 1 and "changed" not in counts:
        return pairs[0].status.replace("same", "identical")
    figures = total(pairs)
    change = figures.rel_l2
    size = (
        f" by {text.number(100 * change, 2) if change < 0.1 else round(100 * change)}%"
        if "changed" in counts and 0 < change < 100
        else " (NaN or Inf)" * bool(figures.broken)
    )
    if len(counts) == 1:
        return f"changed{size}"
    return (
        "has "
        + ", ".join(f"{counts[status]} of {len(pairs)} {status}" for status in STATUSES[1:] if counts[status])
        + size * (len(counts) == 2 and "same" in counts)
    )


def summary(comparison: Comparison) -> str:
    if not comparison.differs:
        tensors = text.counted(len(comparison.pairs), "tensor")
        if unread := [one.name for one in comparison.unread]:
            return text.printable(f"The {tensors} compared are equal. Not compared: {text.some(unread, 3)}.")
        return f"No differences in {tensors}."
    by_role: dict[str, list[Pair]] = defaultdict(list)
    for pair in comparison.pairs:
        by_role[pair.role].append(pair)
    parameters, modules, clauses = by_role["parameter"], defaultdict(list), defaultdict(list)
    several = len({pair.section for pair in parameters}) > 1
    for pair, module in zip(parameters, top_modules([pair.name for pair in parameters]), strict=True):
        modules[f"{pair.section}/{module}" if several else module].append(pair)
    for module, pairs in modules.items():
        reshaped = [pair for pair in pairs if pair.status == "reshaped"]
        rest = [pair for pair in pairs if pair.status != "reshaped"]
        if reshaped and rest:
            layer = text.some(
                list({pair.name.removesuffix(".bias").removesuffix(".weight"): None for pair in reshaped}), 2
            )
            clauses[_module_clause(reshaped)].append(layer)
            clauses[_module_clause(rest)].append(f"the rest of {module}")
        else:
            clauses[_module_clause(pairs)].append(module)
    said = [f"{text.some(names, 3)} {clause}" for clause, names in clauses.items() if clause]
    if len(said) > _MAX_CLAUSES:
        identical = [f"{text.some(clauses['identical'], 3)} identical"] if "identical" in clauses else []
        said = [*identical, f"the model {_module_clause(parameters)}"]
    moved = Counter(
        pair.name.rpartition(".")[2] in BUFFER_NAMES for pair in by_role["buffer"] if pair.status == "changed"
    )
    said += [f"{text.counted(moved[True], 'BatchNorm statistic')} moved"] * bool(moved[True])
    for what, pairs in (
        (
            "buffer",
            [
                pair
                for pair in by_role["buffer"]
                if pair.status != "changed" or pair.name.rpartition(".")[2] not in BUFFER_NAMES
            ],
        ),
        ("optimizer tensor", by_role["optimizer"]),
        ("other tensor" if parameters else "tensor", by_role["other"]),
    ):
        counts = Counter(pair.status for pair in pairs)
        said += [
            f"{text.counted(counts[status], what)} {status}" for status in STATUSES[1:] if counts[status]
        ]
    if values := comparison.values:
        first = f"{values[0].a or values[0].b} {old_to_new(values[0].old, values[0].new)[:60]}"
        said.append(first + f" and {text.counted(len(values) - 1, 'more value')}" * (len(values) > 1))
    return text.printable("; ".join(said)) + "."


def old_to_new(old: Any, new: Any) -> str:
    """For long texts, from where they part."""
    if type(old) is str and type(new) is str and min(len(old), len(new)) > 40:
        start = next(
            (at for at, (x, y) in enumerate(zip(old, new, strict=False)) if x != y), min(len(old), len(new))
        )
        old, new = (("…" if start > 20 else "") + side[max(0, start - 20) :][:60] for side in (old, new))
    shown = [text.number(side, 6) if type(side) is float else describe(side, 1) for side in (old, new)]
    return " -> ".join(shown if shown[0] != shown[1] else map(describe, (old, new)))


def _figures(figures: Figures | None) -> dict[str, float | None]:
    return {name: getattr(figures, name) if figures else None for name in FIGURES}


def as_document(comparison: Comparison) -> dict[str, Any]:
    tensors = [
        {
            "a": pair.a.path if pair.a else None,
            "b": pair.b.path if pair.b else None,
            "status": pair.status,
            **_figures(pair.figures),
            "role": pair.role,
            "renamed": next(side.path for side in (pair.renamed.a, pair.renamed.b) if side)
            if pair.renamed
            else None,
            "equal_after_transpose": pair.equal_transposed,
            "note": pair.remark,
        }
        for pair in comparison.pairs
    ]
    return {
        "same": comparison.same,
        "summary": summary(comparison),
        "aligned": comparison.aligned,
        "warnings": [*danger.warnings(comparison.a.names, "A"), *danger.warnings(comparison.b.names, "B")],
        "would_not_load": comparison.obstacles,
        "unread": [one.as_document() for one in comparison.unread],
        "tensors": tensors,
        "modules": [
            {"path": join(one.section, one.name), "role": one.role, **_figures(one.figures)}
            for one in layers(comparison)
        ],
        "values": [
            {
                "a": one.a,
                "b": one.b,
                "old": as_data(one.old),
                "new": as_data(one.new),
                "change": old_to_new(one.old, one.new),
            }
            for one in comparison.values
        ],
    }


def by_change(pair: Pair) -> float:
    """A sort key: structural differences, then the largest relative change."""
    return pair.figures.rel_l2 if pair.figures else math.inf if pair.status else -1.0


def cells(figures: Figures | None) -> list[str]:
    if figures is None or not (figures.changed or figures.max_abs):
        return [""] * len(FIGURES)
    cosine = "" if figures.cosine is None else f"{figures.cosine:.4f}"
    return [
        text.number(figures.rel_l2, 3),
        text.number(figures.max_abs, 3),
        cosine,
        f"{text.number(100 * figures.share_changed, 3)}%",
    ]
