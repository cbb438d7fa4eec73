"""What is known of the order of a model's parameters, when their keys have been sorted.

Torch lists a module's own weights, and then each child whole. Numbered children come by number, and a weight
before its bias. The order of the other children is the author's, and is known only for known architectures.
"""

from collections.abc import Mapping
from itertools import chain, combinations
from typing import NamedTuple

from explorer.training.naming.architectures import PEFT_CHILDREN, Architecture
from explorer.training.naming.arrangements import Block, Leaf
from explorer.training.naming.modules import NUMBERED, ROOT, Module, is_number, role_of

_WEIGHT_AND_BIAS = ("weight", "bias")
# A config may add a few children to a class, or take a few away. With fewer in common, it is another class.
_SHARED_BY_A_CLASS = 0.75


class Part(NamedTuple):
    node: Leaf | Block
    # For each of its leaves, the keys that it may be.
    keys: list[tuple[str, ...]]


# The children of a module that have weights, each with its number.
_Nodes = tuple[tuple[int, Leaf | Block], ...]
# A block, and for each child in it the numbers of the children that it may be.
_Pooled = tuple[Block, list[list[int]]]


class _Precedence(NamedTuple):
    """For each child of a module, a bit for each child that is known to come earlier, and later."""

    earlier: list[int]
    later: list[int]
    # The children's numbers in their order, if that is known in full.
    sequence: list[int] | None
    # What was worked out so far, as a module may repeat thousands of times.
    pooled: dict[_Nodes, _Pooled]


class ModelOrder:
    def __init__(self, architecture: Architecture, trusts_roles: bool) -> None:
        self._architecture = architecture
        self._trusts_roles = trusts_roles
        self._orders: dict[str, list[tuple[str, ...]]] = {}
        self._scattered: dict[str, set[str]] = {}
        self._precedences: dict[tuple[str, tuple[str, ...], tuple[bool, ...]], _Precedence] = {}

    def arranged(self, module: Module, leaves: Mapping[str, Leaf], role: str = ROOT) -> Part | None:
        """Only the weights in `leaves` are taken. None if the module has none of them."""
        # The names of children without such weights still tell which class the module is of.
        parts: dict[str, Part | None] = {}
        is_own, numbered = [], []
        for name, child in self._children(module, role).items():
            if isinstance(child, dict):
                part = self.arranged(child, leaves, role_of(name, role))
            else:
                part = Part(leaves[child], [(child,)]) if child in leaves else None
            if not is_number(name):
                parts[name] = part
                is_own.append(not isinstance(child, dict) and "." not in name)
            elif part:
                numbered.append((int(name), name, part))
        if numbered:
            parts[NUMBERED] = _in_sequence([part for _, _, part in sorted(numbered)])
            is_own.append(False)
        if len(parts) < 2:
            return next(iter(parts.values()), None)
        key = role, tuple(parts), tuple(is_own)
        if key not in self._precedences:
            self._precedences[key] = self._precedence(*key)
        return _combined(list(parts.values()), self._precedences[key])

    def _children(self, module: Module, role: str) -> Module:
        """A child whose weights do not lie together is replaced by its own children."""
        if role not in self._orders:
            self._orders[role] = self._architecture.orders(role)
            self._scattered[role] = self._architecture.scattered(role)
        return dissolved(module, self._scattered[role]) if self._scattered[role] else module

    def _precedence(self, role: str, names: tuple[str, ...], is_own: tuple[bool, ...]) -> _Precedence:
        numbers = {name: number for number, name in enumerate(names)}
        # Several classes may have this role. It is of one that has the most of its children.
        orders = [
            shared
            for order in self._orders[role]
            if len(shared := [numbers[name] for name in order if name in numbers])
            >= _SHARED_BY_A_CLASS * min(len(order), len(names))
        ]
        most = max(map(len, orders), default=0)
        pairs = {pair for order in orders if len(order) == most for pair in combinations(order, 2)}
        # In the keys of an adapter, children look like the module's own weights.
        is_adapted = not numbers.keys().isdisjoint(PEFT_CHILDREN)
        own = 0 if is_adapted else sum(1 << number for number, one in enumerate(is_own) if one)
        others = (1 << len(names)) - 1 - own
        earlier = [0 if own >> number & 1 else own for number in range(len(names))]
        later = [others if own >> number & 1 else 0 for number in range(len(names))]
        known = set(pairs) if self._trusts_roles else set()
        for usual in (_WEIGHT_AND_BIAS, PEFT_CHILDREN):
            known.update(combinations([numbers[name] for name in usual if name in numbers], 2))
        for a, b in known:
            earlier[b] |= 1 << a
            later[a] |= 1 << b
        # Nothing holds against an order that was seen.
        for a, b in pairs:
            earlier[a] &= ~(1 << b)
            later[b] &= ~(1 << a)
        return _Precedence(earlier, later, _only_sequence(earlier), {})


def dissolved(module: Module, scattered: set[str], prefix: str = "") -> Module:
    """`module`, with the children of its `scattered` children in their place, under names with dots."""
    children: Module = {}
    for name, child in module.items():
        if prefix + name in scattered and isinstance(child, dict):
            children |= dissolved(child, scattered, f"{prefix}{name}.")
        else:
            children[prefix + name] = child
    return children


def _only_sequence(earlier: list[int]) -> list[int] | None:
    sequence = sorted(range(len(earlier)), key=lambda number: earlier[number].bit_count())
    done = 0
    for number in sequence:
        if earlier[number] != done:
            return None
        done |= 1 << number
    return sequence


def _in_sequence(parts: list[Part]) -> Part:
    if len(parts) == 1:
        return parts[0]
    return Part(
        _one_after_another([part.node for part in parts]), [one for part in parts for one in part.keys]
    )


def _one_after_another(nodes: list[Leaf | Block]) -> Block:
    children: list[Leaf | Block] = []
    size = 0
    for node in nodes:
        size += node.size
        if isinstance(node, Block) and node.after is None:
            children += node.children
        else:
            children.append(node)
    return Block(tuple(children), None, size)


def _combined(parts: list[Part | None], precedence: _Precedence) -> Part | None:
    present = {number: part for number, part in enumerate(parts) if part}
    if len(present) < 2:
        return next(iter(present.values()), None)
    if precedence.sequence is not None:
        return _in_sequence([present[number] for number in precedence.sequence if number in present])
    nodes = tuple((number, part.node) for number, part in present.items())
    if nodes not in precedence.pooled:
        precedence.pooled[nodes] = _pooled(nodes, precedence)
    block, pools = precedence.pooled[nodes]
    keys: dict[int, list[tuple[str, ...]]] = {}
    for pool in pools:
        if pool[0] not in keys:
            columns = zip(*(present[number].keys for number in pool), strict=True)
            keys[pool[0]] = [tuple(chain.from_iterable(column)) for column in columns]
    return Part(block, [one for pool in pools for one in keys[pool[0]]])


def _pooled(nodes: _Nodes, precedence: _Precedence) -> _Pooled:
    """Children that nothing tells apart are taken in one order, and each may be any of them.

    That spares the search their permutations.
    """
    mask = sum(1 << number for number, _ in nodes)
    alike: dict[tuple[Leaf | Block, int, int], list[int]] = {}
    for number, node in nodes:
        likeness = node, precedence.earlier[number] & mask, precedence.later[number] & mask
        alike.setdefault(likeness, []).append(number)
    children, pools, after = [], [], []
    places = {number: place for place, number in enumerate(chain.from_iterable(alike.values()))}
    for (node, earlier, _), pool in alike.items():
        bits = sum(1 << place for number, place in places.items() if earlier >> number & 1) if earlier else 0
        for number in pool:
            children.append(node)
            pools.append(pool)
            after.append(bits)
            bits |= 1 << places[number]
    if (sequence := _only_sequence(after)) is not None:
        return _one_after_another([children[place] for place in sequence]), [
            pools[place] for place in sequence
        ]
    return Block(tuple(children), tuple(after), sum(child.size for child in children)), pools
