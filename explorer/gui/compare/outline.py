"""A comparison as one aligned tree, with distances that add up by module. It is built on a worker."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import NamedTuple

from explorer.analysis.diff.comparison import Comparison, Status, TensorPair
from explorer.analysis.diff.distance import Distance
from explorer.analysis.diff.labels import old_to_new
from explorer.core import text
from explorer.core.messages import tr
from explorer.core.speed import paused_gc
from explorer.documents.rows import TreeNode, fold

# The path of the branch for plain values, which no key can take.
VALUES = "\0"
ARROW = "→"
_BUFFER = tr("buffer")


class DiffNode(TreeNode):
    __slots__ = ("counts", "detail", "pair", "total")
    children: list[DiffNode]

    def __init__(self, name: str, path: str, pair: TensorPair | None = None, detail: str = "") -> None:
        super().__init__(name, path)
        self.pair, self.detail = pair, detail
        # For a branch: the distance of the parameters under it, or of the rest where there are none.
        self.total: Distance | None = None
        # For a branch: how many of its leaves have each status.
        self.counts: Counter[Status] | None = None

    @property
    def status(self) -> Status:
        """Of a leaf. A changed value has no pair."""
        return self.pair.status if self.pair else "changed"

    @property
    def tensor_path(self) -> str:
        return self.pair.first.path if self.pair else self.path

    @property
    def is_setting(self) -> bool:
        return self.path.startswith(VALUES) and not self.children

    @property
    def differs(self) -> bool:
        return not self.children and self.status not in ("", "same")

    @property
    def distance(self) -> Distance | None:
        return self.pair.distance if self.pair else self.total

    @property
    def is_mixed(self) -> bool:
        """Whether it is a branch whose leaves differ in status."""
        return self.counts is not None and len(self.counts) > 1

    @property
    def overall_status(self) -> Status:
        """Empty until everything under it is measured."""
        if not self.children:
            return self.status
        if not self.counts or self.counts[""]:
            return ""
        return "changed" if self.is_mixed else next(iter(self.counts))

    @property
    def shown_path(self) -> str:
        return self.path.strip(VALUES + "./")

    @property
    def remark(self) -> str:
        if self.pair is None:
            return self.detail
        if remark := self.pair.remark:
            return remark
        return _BUFFER if self.pair.role == "buffer" else ""


def outline(comparison: Comparison) -> list[DiffNode]:
    sections: dict[str, list[DiffNode]] = defaultdict(list)
    with paused_gc():
        for pair in comparison.pairs:
            sections[pair.section].append(DiffNode(pair.name, pair.shown_path, pair))
        roots = fold(sections.pop("", []), DiffNode)
        for section, members in sections.items():
            branch = DiffNode(section, section + "/")
            branch.children = fold(members, DiffNode)
            roots.append(branch)
    return with_values(roots, comparison)


def with_values(roots: list[DiffNode], comparison: Comparison) -> list[DiffNode]:
    """With the branch of changed values made anew."""
    roots = [node for node in roots if node.path != VALUES]
    if not comparison.values:
        return roots
    values = DiffNode(tr("Changed values"), VALUES)
    values.children = value_nodes(comparison)
    return [*roots, values]


def value_nodes(comparison: Comparison) -> list[DiffNode]:
    nodes = []
    for change in comparison.values:
        path = change.a or change.b or tr("(root)")
        nodes.append(DiffNode(path, VALUES + path, detail=old_to_new(change.old, change.new, ARROW)))
    return nodes


class _Totals(NamedTuple):
    parameters: Distance
    others: Distance
    counts: Counter[Status]


def roll_up(nodes: list[DiffNode]) -> _Totals:
    """Gives each branch the totals of what is under it."""
    parameters, others, counts = Distance(), Distance(), Counter[Status]()
    for node in nodes:
        if node.children:
            below = roll_up(node.children)
            _set_totals(node, below)
            parameters, others = parameters.merged(below.parameters), others.merged(below.others)
            counts.update(below.counts)
            continue
        counts[node.status] += 1
        if node.pair and node.pair.distance:
            if node.pair.role == "parameter":
                parameters = parameters.merged(node.pair.distance)
            elif node.pair.rolls_up:
                others = others.merged(node.pair.distance)
    return _Totals(parameters, others, counts)


def _set_totals(branch: DiffNode, below: _Totals) -> None:
    branch.counts = below.counts
    if not below.parameters.elements:
        branch.total = below.others if below.others.elements else None
        return
    branch.total = below.parameters
    if below.others.changed:
        # TRANSLATORS: beside a module, the relative change of its buffers.
        branch.detail = tr("buffers {change}", change=text.number(below.others.rel_l2, 3))
