"""Takes q, k and v, or gate and up, together as one unit where the other model has them fused."""

from collections import Counter, defaultdict

from explorer.convert.matching.pairing import Pairing
from explorer.convert.matching.roles import FUSED, Role
from explorer.convert.matching.side import Path
from explorer.convert.matching.units import Signature, Unit, taken_together

_WAYS = (
    (Role.QKV, (Role.Q, Role.K, Role.V)),
    (Role.QKV, (Role.Q, Role.KV)),
    (Role.QKV, (Role.QK, Role.V)),
    *((role, FUSED[role]) for role in (Role.KV, Role.QK, Role.GATE_UP)),
)
_PARTS = frozenset(role for _, roles in _WAYS for role in roles)


def group_projections(pairing: Pairing) -> None:
    """Both sides are grouped alike, as a model may fuse its self-attention and not its cross-attention."""
    for fused_role in FUSED:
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
    siblings: dict[tuple[Path, bool], dict[Role, list[Unit]]] = defaultdict(lambda: defaultdict(list))
    for unit in units:
        if unit.role in _PARTS and not unit.is_small and not unit.members:
            siblings[unit.path[:-1], unit.is_lone][unit.role].append(unit)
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
