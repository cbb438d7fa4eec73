"""Takes q, k and v, or gate and up, together as one unit where the other model has them fused."""

from collections import Counter, defaultdict
from itertools import permutations

from explorer.convert.matching.nesting import Places
from explorer.convert.matching.pairing import Pairing, Pool
from explorer.convert.matching.roles import FUSED, Role
from explorer.convert.matching.units import Signature, Unit, taken_together
from explorer.core.messages import tr

_WAYS = (
    (Role.QKV, (Role.Q, Role.K, Role.V)),
    (Role.QKV, (Role.Q, Role.KV)),
    (Role.QKV, (Role.QK, Role.V)),
    *((role, FUSED[role]) for role in (Role.KV, Role.QK, Role.GATE_UP)),
)
_MOST_SIBLINGS = 4
_UNNAMED_PARTS = tr("one side has it fused, and the other's names do not say which part is which")


def group_projections(pairing: Pairing) -> None:
    """Both sides are grouped alike, as a model may fuse its self-attention and not its cross-attention."""
    ours_alike, theirs_alike = (Counter(unit.signature for unit in units) for units in pairing.waiting())
    for fused_role in FUSED if ours_alike != theirs_alike else ():
        waiting = pairing.waiting()
        ours, theirs = _groups(waiting.sources, fused_role), _groups(waiting.targets, fused_role)
        wanted = _fused_there(ours, waiting.sources, theirs, waiting.targets)
        wanted |= _fused_there(theirs, waiting.targets, ours, waiting.sources)
        for side, groups in ((pairing.source, ours), (pairing.target, theirs)):
            if groups := [group for group in groups if group.signature in wanted]:
                side.regroup(groups)
            for group in groups:
                if scope := pairing.scopes.get(group.members[0]):
                    pairing.scopes[group] = scope


def _groups(units: list[Unit], fused_role: Role) -> list[Unit]:
    parts = {part for role, roles in _WAYS if role is fused_role for part in roles}
    siblings: dict[object, dict[Role, list[Unit]]] = defaultdict(lambda: defaultdict(list))
    for unit in units:
        if unit.role in parts and not unit.is_small and not unit.members:
            siblings[unit.path[:-1], unit.is_lone, unit.qualifiers][unit.role].append(unit)
    groups = []
    for by_role in siblings.values():
        for role, roles in _WAYS:
            if role is fused_role and all(len(by_role.get(part, ())) == 1 for part in roles):
                members = [by_role[part][0] for part in roles]
                if len({(member.form, member.size[1:]) for member in members}) == 1:
                    groups.append(taken_together(members, role))
                    break
    return groups


def _fused_there(
    groups: list[Unit], here: list[Unit], their_groups: list[Unit], there: list[Unit]
) -> set[Signature]:
    """Those of `groups` for which the other side has a layer: one that is named so, or one to spare."""
    if not groups:
        return set()
    role = groups[0].role
    named = {unit.signature for unit in there if unit.role is role}
    spare = Counter(unit.signature for unit in there if unit.role in (Role.NONE, Role.OUT, Role.UP))
    spare.subtract(unit.signature for unit in here)
    separate = {group.signature for group in their_groups}
    return {
        signature
        for signature in {group.signature for group in groups}
        if signature in named or (spare[signature] > 0 and signature not in separate)
    }


def offer_fusions(pairing: Pairing, left: Pool) -> None:
    """Asks about a fused layer whose parts may be siblings that no name gives a role.

    `left` are the units without a partner, whether they are open or not.
    """
    if not any(unit.role in FUSED for units in left for unit in units):
        return
    places = Places(pairing)
    for side in (0, 1):
        fused = [unit for unit in left[side] if unit.role in FUSED and not unit.members and not unit.is_small]
        plain = [unit for unit in left[1 - side] if not unit.role and not unit.is_small]
        pools = (Pool(plain, fused) if side else Pool(fused, plain)).by(
            lambda unit: (unit.form, unit.size[1:])
        )
        for pool in pools.values():
            for near in places.divide(pool, is_strict=False, takes_all=True):
                if len(near[side]) == 1 and len(near[1 - side]) <= _MOST_SIBLINGS:
                    _offer(pairing, near[side][0], near[1 - side], is_fused_in_target=bool(side))


def _offer(pairing: Pairing, fused: Unit, siblings: list[Unit], is_fused_in_target: bool) -> None:
    groups = [
        taken_together(list(members), fused.role)
        for members in permutations(siblings, len(FUSED[fused.role]))
        if sum(member.outputs for member in members) == fused.outputs
        # Keys are as many as values, and a gate is as wide as what it gates.
        if members[-1].outputs == members[-2].outputs
    ]
    ways = tuple((group, fused) if is_fused_in_target else (fused, group) for group in groups)
    for target in dict.fromkeys(layer for _, whole in ways for layer in whole.layers):
        pairing.fusions[target] = ways
        pairing.open.setdefault(target, ([], _UNNAMED_PARTS))
