"""A tree in which a model's repeated blocks are one branch, such as `layers ×30`."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Hashable
from copy import copy
from typing import cast

from explorer.core.messages import tr
from explorer.documents.entries import Entry
from explorer.documents.rows import descendants
from explorer.training.naming.modules import role_of
from explorer.training.structure.order import in_usual_order

_NUMBER = re.compile(r"\d+")
# A few names such as w1, w2 and w3 are more likely roles than repeats.
_FEWEST_BLOCKS, _FEWEST_NAMED_BLOCKS = 3, 5
# Stands for a block's number in a name or a path.
ANY_NUMBER = "*"


class Repeated(Entry):
    """One module or tensor in each of several blocks. A tensor opens to show them all."""

    __slots__ = ("like", "members")

    def __init__(self, name: str, path: str, parts: list[Entry]) -> None:
        """In blocks inside blocks, each of the `parts` is repeated itself."""
        super().__init__(name, path)
        self.members: list[Entry] = parts
        samples: list[Entry | None] = [*parts]
        if isinstance(parts[0], Repeated):
            inner = cast(list[Repeated], parts)
            self.members = [member for part in inner for member in part.members]
            samples = [part.like for part in inner]
        # Stands for them all, if they are tensors of one shape and type.
        self.like: Entry | None = samples[0] if _are_like_tensors(samples) else None
        self.put_off = self.members[0].tensor is not None
        self.take_totals(parts)

    def below(self) -> list[Entry]:  # type: ignore[override]
        if self.put_off:
            # From the name of the outermost blocks to the last number, such as layers.3.mlp.experts.7.
            before, _, _ = self.path.partition(ANY_NUMBER)
            start = max(before.rfind(".", 0, -1), before.rfind("/")) + 1
            end = -len(self.path.rpartition(ANY_NUMBER)[2]) or None
            self.children = [_renamed(member, member.path[start:end]) for member in self.members]
            self.put_off = False
        return self.children

    def leads_to(self, path: str) -> bool:
        return any(member.leads_to(path) for member in self.members)

    @property
    def detail(self) -> str:
        return self.note

    @property
    def tensors(self) -> list[Entry]:
        return [entry for entry in descendants(self.members) if entry.tensor and not entry.dropped]


def with_blocks_folded(roots: list[Entry], keeps_order: bool) -> list[Entry]:
    """The same list comes back if nothing in it repeats. Sorted or shuffled keys keep no order."""
    folded = _folded(roots, "")
    if not keeps_order and folded is not roots:
        for entry in descendants(folded):
            if isinstance(entry, Repeated):
                _put_in_usual_order(entry)
    return folded


def _folded(entries: list[Entry], prefix: str) -> list[Entry]:
    """`prefix` starts the path of each entry."""
    folded = [_folded_within(entry) for entry in _with_repeats_joined(entries, prefix)]
    is_same = len(folded) == len(entries) and all(a is b for a, b in zip(folded, entries, strict=True))
    return entries if is_same else folded


def _folded_within(entry: Entry) -> Entry:
    if not entry.children or not entry.nbytes or (entry.note and not isinstance(entry, Repeated)):
        return entry
    children = _folded(entry.children, entry.path if entry.path.endswith(".") else f"{entry.path}/")
    if children is entry.children:
        return entry
    if len(children) == 1 and entry.path.endswith("."):
        # The module holds only its blocks, and so they take its place.
        (blocks,) = children
        own = blocks.path[len(entry.path) :].removesuffix(".")
        blocks.name = entry.name if own == ANY_NUMBER else f"{entry.name}.{own}"
        if isinstance(entry, Repeated):
            blocks.note = f"{entry.note} {blocks.note}".strip()
        return blocks
    folded = copy(entry)
    folded.children = children
    return folded


def _with_repeats_joined(entries: list[Entry], prefix: str) -> list[Entry]:
    if len(entries) < _FEWEST_BLOCKS:
        return entries
    by_pattern: dict[str, list[Entry]] = defaultdict(list)
    for entry in entries:
        if entry.path.endswith(".") or (entry.like if isinstance(entry, Repeated) else entry.tensor):
            by_pattern[_NUMBER.sub(ANY_NUMBER, entry.path[len(prefix) :], 1)].append(entry)
    # In the place of the first block of each, and of the others nothing.
    joined: dict[int, Entry | None] = {}
    for pattern, blocks in by_pattern.items():
        fewest = _FEWEST_BLOCKS if pattern.startswith(ANY_NUMBER) else _FEWEST_NAMED_BLOCKS
        if len(blocks) >= fewest and _are_repeats(blocks):
            repeated = _repeated(pattern.removesuffix("."), prefix + pattern, blocks)
            repeated.note = f"×{len(blocks):,}"
            joined |= dict.fromkeys(map(id, blocks)) | {id(blocks[0]): repeated}
    return [shown for entry in entries if (shown := joined.get(id(entry), entry))]


def _are_repeats(blocks: list[Entry]) -> bool:
    """Most of them are alike. Numbered layers are often a Sequential's, so those must all be."""
    if any(block.note and not isinstance(block, Repeated) for block in blocks):
        return False
    ((_, alike),) = Counter(map(_form, blocks)).most_common(1)
    holds_layers = any("." in child.path[len(blocks[0].path) :] for child in blocks[0].children)
    return alike * 2 > len(blocks) if holds_layers else alike == len(blocks)


def _are_like_tensors(entries: list[Entry | None]) -> bool:
    first = entries[0].tensor if entries[0] else None
    return first is not None and all(
        one and one.tensor and one.tensor.shape == first.shape and one.tensor.dtype == first.dtype
        for one in entries
    )


def _repeated(name: str, path: str, parts: list[Entry]) -> Repeated:
    repeated = Repeated(name, path, parts)
    roles: dict[str, list[Entry]] = defaultdict(list)
    for part in parts:
        for child in part.children:
            roles[child.path[len(part.path) :]].append(child)
    for role, holders in roles.items():
        child = _repeated(role.removesuffix("."), path + role, holders)
        count, total = len(child.members), len(repeated.members)
        if count < total:
            # TRANSLATORS: beside a layer that only some of the blocks have.
            child.note = tr("in {count:,} of {total:,}", count=count, total=total)
        repeated.children.append(child)
    return repeated


def _put_in_usual_order(module: Repeated) -> None:
    """Sorted keys would put a block's MLP before its attention."""

    def name_of(child: Entry) -> str:
        return child.path[len(module.path) :].partition(".")[0]

    *_, parent, own = ["", *module.path.removesuffix(".").rpartition("/")[2].split(".")]
    role = role_of("0" if own == ANY_NUMBER else own, parent)
    usual = in_usual_order(sorted(set(map(name_of, module.children))), role)
    places = {name: place for place, name in enumerate(usual)}
    module.children.sort(key=lambda child: (name_of(child) == "bias", places[name_of(child)]))


def _form(entry: Entry) -> Hashable:
    if isinstance(entry, Repeated):
        entry = entry.members[0]
    if entry.tensor:
        return entry.tensor.shape, entry.tensor.dtype
    return entry.nbytes, len(entry.children)


def _renamed(entry: Entry, name: str) -> Entry:
    renamed = copy(entry)
    renamed.name = name
    return renamed
