"""What becomes of the units that shapes could not pair: misshapen, tied, open, or without a partner."""

from collections.abc import Sequence
from functools import partial

from explorer.convert.matching import wording
from explorer.convert.matching.narrowing import Clue, narrow
from explorer.convert.matching.nesting import Places
from explorer.convert.matching.pairing import Pair, Pairing, Pool
from explorer.convert.matching.roles import PROJECTIONS, Role, conflict
from explorer.convert.matching.segments import telling_words
from explorer.convert.matching.side import Side
from explorer.convert.matching.units import Form, Unit
from explorer.convert.matching.vocabulary import OPPOSITES
from explorer.core.messages import tr
from explorer.core.shapes import Shape

# So many pairs in one module are no coincidence, even between models that have little else in common.
_MANY = 5
_OPPOSED = frozenset(word for halves in OPPOSITES for half in halves for word in half)
_ONLY_ONE = tr("it is the only one left in that place")
_SEVERAL_FIT = tr("several layers fit, and nothing in the names or the order decides")
_OTHER_ROLE = tr("the layer that is left has another role")
_OPPOSITE = tr("the layer that is left is named for something else")
_BY_CHANCE = tr("only its shape fits, and the layers around it do not")


def leave_open(pairing: Pairing, pools: Sequence[Pool]) -> None:
    for pool in pools:
        for role, targets in ((role, one.targets) for role, one in pool.by(lambda unit: unit.role).items()):
            sources = [unit for unit in pool.sources if not conflict(unit.role, role)] if targets else []
            reason = _SEVERAL_FIT
            if not sources and role in PROJECTIONS:
                sources, reason = [unit for unit in pool.sources if unit.role in PROJECTIONS], _OTHER_ROLE
            for target in targets if sources else ():
                if not pairing.target.is_alias(target):
                    pairing.open[target] = sources, reason


def undecided(pairing: Pairing) -> set[Unit]:
    """The open targets, and the sources that they may be."""
    lists = {id(sources): sources for sources, _ in pairing.open.values()}
    offered = {one for ways in pairing.fusions.values() for source, _ in ways for one in source.layers}
    return {*pairing.open, *offered, *(unit for sources in lists.values() for unit in sources)}


def _unplaced(pairing: Pairing) -> Pool:
    asked = undecided(pairing)
    return Pool(*([unit for unit in units if unit not in asked] for units in pairing.waiting()))


def pair_misshapen(pairing: Pairing) -> None:
    """A grown vocabulary or a new head under another name, or a matrix that is stored the other way round."""
    left = _unplaced(pairing)
    targets = [unit for unit in left.targets if not pairing.target.is_alias(unit)]
    pools = Pool(left.sources, targets).by(lambda unit: (unit.form, pairing.scopes.get(unit))).values()
    if not (shared := [pool for pool in pools if pool.has_both]):
        return
    places = Places(pairing)
    divisions = (
        wording.by_role,
        wording.by_tables,
        partial(places.divide, is_strict=False),
        wording.by_own_name,
    )
    clues = [Clue(divide, _ONLY_ONE) for divide in divisions]
    found, _ = narrow(shared, lambda _: clues)
    sides = pairing.source, pairing.target
    ours, theirs = ({unit.size for unit in side.layers if unit.role is Role.WORDS} for side in sides)
    for target, (source, *_) in found.items():
        # A language model's head, or a pooler, is no start for a classifier.
        is_alike = not (ours and theirs) or _is_vocabulary(source, ours) == _is_vocabulary(target, theirs)
        is_alike &= (source.role is Role.POOLER) == (target.role is Role.POOLER)
        if is_near(source, target) and is_alike and places.are_together(source, target):
            pairing.pair(target, Pair(source, "inferred", _ONLY_ONE))


def _is_vocabulary(unit: Unit, vocabularies: set[Shape]) -> bool:
    return unit.role is Role.LM_HEAD or unit.size in vocabularies


def is_near(source: Unit, target: Unit) -> bool:
    """Whether one length has changed, or only the way in which a matrix is stored."""
    if source.form is not target.form or len(source.size) != len(target.size):
        return False
    if source.is_small:
        return source.form is Form.BIAS or source.own_name == target.own_name
    if source.size == target.size[::-1]:
        return not (source.has_bias and target.has_bias)
    changed = [axis for axis, length in enumerate(source.size) if length != target.size[axis]]
    # Without Paddle's internal names, a table is taken for a Linear, and so is read the wrong way round.
    is_near_as_stored = source.is_table != target.is_table and source.shape[1:] == target.shape[1:]
    return len(changed) == 1 or is_near_as_stored


def doubt_opposites(pairing: Pairing) -> None:
    """A model's first norm may be all that is left for another's last."""
    for target, pair in list(pairing.pairs.items()):
        if pair.certainty == "inferred" and not pair.is_by_name and _are_opposite(pair.source, target):
            pairing.unpair(target)
            pairing.open[target] = [pair.source], _OPPOSITE


def _are_opposite(source: Unit, target: Unit) -> bool:
    if source.is_lone and target.is_lone and not (source.template.numbers or target.template.numbers):
        # Tokens all have one shape, and only a word tells a mask token from a class token.
        ours, theirs = (telling_words(unit.path[-1:]) - {"word", "embed"} for unit in (source, target))
        return bool(ours and theirs) and ours.isdisjoint(theirs)
    if (ours := source.near_words).isdisjoint(_OPPOSED) or (theirs := target.near_words).isdisjoint(_OPPOSED):
        return False
    if source.template.numbers or target.template.numbers:
        return False
    return any(
        ours & one and theirs & other and not ours & other and not theirs & one
        for halves in OPPOSITES
        for one, other in (halves, halves[::-1])
    )


def doubt_coincidences(pairing: Pairing) -> None:
    """Where the two models differ, as in their heads, a layer of each may have one shape by chance."""
    left = _unplaced(pairing)
    sides = pairing.source, pairing.target
    strays = [
        [unit for unit in units if _counts(side, unit)] for side, units in zip(sides, left, strict=True)
    ]
    if not any(strays):
        return
    ours = _Surroundings(pairing.source, list(pairing.taken), strays[0])
    theirs = _Surroundings(pairing.target, list(pairing.pairs), strays[1])
    are_unrelated = all(len(units) >= len(pairing.pairs) for units in strays)
    for target, (source, certainty, _, is_by_name, _) in list(pairing.pairs.items()):
        if certainty != "inferred" or is_by_name or _are_named_alike(source, target):
            continue
        if source.signature != target.signature and source.size != target.size[::-1]:
            continue
        is_square = source.form is Form.MATRIX and source.size[0] == source.size[1]
        by_default = are_unrelated or (is_square and all(strays))
        enough = _MANY if are_unrelated else 2
        verdicts = ours.is_foreign(source, enough), theirs.is_foreign(target, enough)
        if True in verdicts or (by_default and False not in verdicts):
            pairing.unpair(target)
            if not are_unrelated or len(source.shape) == len(target.shape):
                pairing.open[target] = [source], _BY_CHANCE


def _counts(side: Side, unit: Unit) -> bool:
    """Models differ in buffers, ties and BatchNorms without being different there."""
    return not unit.is_lone and unit.form is not Form.BATCH_NORM and not side.is_alias(unit)


def _are_named_alike(source: Unit, target: Unit) -> bool:
    if source.role and source.role is target.role:
        return True
    return not source.near_words.isdisjoint(target.near_words)


class _Surroundings:
    def __init__(self, side: Side, paired: list[Unit], strays: list[Unit]) -> None:
        self._side = side
        self._paired = side.totals(dict.fromkeys(paired, 1))
        self._strays = side.totals(dict.fromkeys(strays, 1))
        self._all = len(paired)

    def is_foreign(self, unit: Unit, enough: int) -> bool | None:
        """Whether most of its module has no partner. None if no module has `enough` pairs to tell."""
        for module in self._side.ancestors(unit):
            paired = self._paired[module]
            if paired == self._all:
                break
            if self._strays[module] >= paired:
                return True
            if paired >= enough:
                return False
        return None


def copy_ties(pairing: Pairing) -> None:
    """Gives a target that has no source the weight that it is tied to."""
    first_keys = pairing.target.model.ties
    fed = {first_keys.get(unit.key, unit.key): unit for unit in pairing.pairs if not unit.members}
    for target in pairing.waiting().targets:
        if twin := fed.get(first_keys.get(target.key, target.key)):
            reason = tr("the template ties it to {layer}", layer=twin.name)
            pairing.open.pop(target, None)
            pairing.pair(target, Pair(pairing.pairs[twin].source, "exact", reason, is_tie=True))
    vocabulary = [unit for unit in pairing.source.layers if unit.role in (Role.WORDS, Role.LM_HEAD)]
    stored = {pairing.source.model.ties.get(unit.key, unit.key) for unit in vocabulary}
    if len(stored) != 1 or pairing.alone.get(source := vocabulary[0]):
        return
    sizes = {source.size, pairing.taken.get(source, source).size}
    reason = tr("the source stores one weight for its embedding and its head, {layer}", layer=source.name)
    for target in _unplaced(pairing).targets:
        if target.size in sizes and _may_be_tied(source, target):
            pairing.pair(target, Pair(source, "inferred", reason, is_tie=True))


def _may_be_tied(source: Unit, target: Unit) -> bool:
    if target.role is Role.WORDS:
        return source.role is Role.LM_HEAD or source.path[-1] == "shared"
    is_plain_head = not target.role and not target.has_bias and not target.is_table and not target.is_lone
    is_outside_blocks = len(target.path) <= 2 and target.size[0] != target.size[-1]
    return target.role is Role.LM_HEAD or (is_plain_head and is_outside_blocks)
