"""A comparison as one aligned tree, with figures that roll up by module. It runs on a worker."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable

from explorer.analysis.diff import words
from explorer.analysis.diff.figures import Figures
from explorer.analysis.diff.pairs import Comparison, Pair
from explorer.core.speed import paused_gc
from explorer.core.tree import join
from explorer.documents.rows import Node, fold

# The path of the branch for plain values, which no key can take.
VALUES = "\0"
_SIGNS = {"same": "=", "changed": "≠", "reshaped": "⇄", "added": "+", "removed": "−"}


class DiffNode(Node):
    __slots__ = ("counts", "detail", "figures", "pair")
    children: list[DiffNode]

    def __init__(self, name: str, path: str, pair: Pair | None = None, detail: str = "") -> None:
        super().__init__(name, path)
        self.pair, self.detail = pair, detail
        # Of the parameters under it; or of the rest, where there are none.
        self.figures: Figures | None = None
        self.counts: Counter[str] | None = None

    @property
    def status(self) -> str:
        """Of a leaf. A changed value has no pair."""
        return self.pair.status if self.pair else "changed"

    @property
    def differs(self) -> bool:
        return not self.children and self.status not in ("", "same")

    @property
    def shown_figures(self) -> Figures | None:
        return self.pair.figures if self.pair else self.figures

    @property
    def overall_status(self) -> str:
        """A branch whose leaves differ in status has changed. Empty until all of them are measured."""
        if not self.children:
            return self.status
        present = +(self.counts or Counter([""]))
        return "" if present[""] else next(iter(present)) if len(present) == 1 else "changed"

    @property
    def status_text(self) -> str:
        if self.path.startswith(VALUES):
            return ""
        if not (status := self.overall_status):
            return "…"
        if self.counts and len(+self.counts) > 1:
            return f"≠ {self.counts.total() - self.counts['same']:,} of {self.counts.total():,}"
        return f"{_SIGNS[status]} {status}"

    @property
    def remark(self) -> str:
        if self.pair:
            return self.pair.remark or "buffer" * (self.pair.role == "buffer")
        return self.detail


def outline(comparison: Comparison) -> list[DiffNode]:
    sections: dict[str, list[DiffNode]] = defaultdict(list)
    with paused_gc():
        for pair in comparison.pairs:
            sections[pair.section].append(DiffNode(pair.name, join(pair.section, pair.name), pair))
        roots = fold(sections.pop("", []), DiffNode)
        for section, members in sections.items():
            roots.append(branch := DiffNode(section, section + "/"))
            branch.children = fold(members, DiffNode)
    return with_values(roots, comparison)


def with_values(roots: list[DiffNode], comparison: Comparison) -> list[DiffNode]:
    """Measuring finds further values, in configs and other files."""
    roots = [node for node in roots if node.path != VALUES]
    if not comparison.values:
        return roots
    values = DiffNode("Changed values", VALUES)
    for change in comparison.values:
        path = change.a or change.b or "(root)"
        detail = words.old_to_new(change.old, change.new).replace(" -> ", " → ")
        values.children.append(DiffNode(path, VALUES + path, detail=detail))
    return [*roots, values]


def roll_up(nodes: list[DiffNode]) -> tuple[Figures, Figures, Counter[str]]:
    """Sets each branch's figures. Returns those of all parameters, those of the rest, and the statuses."""
    parameters, others, counts = Figures(), Figures(), Counter[str]()
    for node in nodes:
        if node.children:
            own, rest, node.counts = roll_up(node.children)
            node.figures = own if own.elements else rest if rest.elements else None
            moved = own.elements and rest.changed
            node.detail = f"buffers {words.cells(rest)[0]}" if moved else ""
            parameters, others = parameters.merged(own), others.merged(rest)
            counts.update(node.counts)
            continue
        counts[node.status] += 1
        if node.pair and node.pair.figures:
            if node.pair.role == "parameter":
                parameters = parameters.merged(node.pair.figures)
            elif node.pair.rolls_up:
                others = others.merged(node.pair.figures)
    return parameters, others, counts


def with_status(wanted: str, also: Callable[[Node], bool] | None) -> Callable[[DiffNode], bool] | None:
    """`wanted` is a status, "different", or empty for any."""
    if not wanted:
        return also

    def fits(node: DiffNode) -> bool:
        matches = node.differs if wanted == "different" else not node.children and node.status == wanted
        return matches and (also is None or also(node))

    return fits
