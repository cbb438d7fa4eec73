"""A check's findings as a tree of the modules that they are about. It runs on a worker."""

from collections import Counter
from typing import NamedTuple

from explorer.analysis.health.check import Health
from explorer.analysis.health.findings import Fix
from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.messages import tr
from explorer.documents.rows import TreeNode, fold, opened_far_enough
from explorer.training.naming.relations import relations
from explorer.training.weights.discovery import state_dicts

# The gravest first. What could not be read is listed among the findings.
LEVELS = ("error", "warning", "unread", "note")
_OPEN_ROWS = 16
# TRANSLATORS: heads the findings in the state of parameters whose names are not known.
_UNNAMED = tr("(optimizer state)")


class Remark(NamedTuple):
    """A finding, or something that the check could not read."""

    level: str
    path: str
    message: str
    fix: Fix | None = None


class FindingRow(TreeNode):
    """One remark, or a module with remarks under it."""

    __slots__ = ("counts", "in_tree", "remark")

    # For a module: the gravest under it.
    remark: Remark

    def __init__(self, name: str, path: str) -> None:
        super().__init__(name, path)
        self.counts: Counter[str] = Counter()
        self.in_tree = False

    @property
    def searched(self) -> str:
        return "" if self.children else f"{self.path} {self.remark.path} {self.remark.message}"

    def total_up(self) -> None:
        self.children.sort(key=_gravity)
        self.remark, self.in_tree = self.children[0].remark, self.children[0].in_tree
        for child in self.children:
            self.counts.update(child.counts)


class Findings(NamedTuple):
    health: Health
    roots: list[FindingRow]
    opened: set[str]
    counts: Counter[str]


def findings_of(checkpoint: Checkpoint, health: Health) -> Findings:
    remarks = [Remark(*finding) for finding in health.findings]
    # What is needed and could not be read is among the findings already.
    remarks += [Remark("unread", one.name, one.reason) for one in health.unread if not one.needed]
    names = _names_by_path(checkpoint) if remarks else {}
    whole = tr("(the folder)") if checkpoint.folder else tr("(the file)")
    in_modules = [_row(checkpoint, names[one.path], one) for one in remarks if one.path in names]
    in_modules.sort(key=lambda row: (row.name.startswith(_UNNAMED), text.number_order(row.name)))
    others = [_row(checkpoint, one.path or whole, one) for one in remarks if one.path not in names]
    roots = sorted([*others, *fold(in_modules, FindingRow)], key=_gravity)
    opened = opened_far_enough(roots, lambda row: len(row.children) <= _OPEN_ROWS, _OPEN_ROWS)
    return Findings(health, roots, opened, Counter(remark.level for remark in remarks))


def _row(checkpoint: Checkpoint, name: str, remark: Remark) -> FindingRow:
    row = FindingRow(name, name)
    row.remark = remark
    row.counts[remark.level] = 1
    row.in_tree = bool(remark.path) and remark.path in checkpoint
    return row


def _gravity(row: FindingRow) -> int:
    return LEVELS.index(row.remark.level)


def _names_by_path(checkpoint: Checkpoint) -> dict[str, str]:
    """An optimizer's buffer goes by its parameter's key, and so stands beside that weight."""
    names: dict[str, str] = {}
    for number, model in enumerate(state_dicts(checkpoint)):
        # A dot would make a module of it.
        which = f" · {model.path.replace('.', ' ')}" if number else ""
        names |= {model.path_of(key): key + which for key in model.tensors}
    for relation in relations(checkpoint).values():
        slot = relation.slot
        place = (slot.path or str(slot.key)).replace(".", " ")
        owner = relation.name.text if relation.name else f"{_UNNAMED}.{place}"
        names |= {slot.buffer_path(key): f"{owner} · {key}" for key in slot.state}
    return names
