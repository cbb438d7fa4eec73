"""Which optimizer trains a model, and which of its state belongs to each weight."""

from collections.abc import Callable, Hashable
from typing import NamedTuple

from explorer.convert.optimizers.refusals import no_equivalent
from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import Refused
from explorer.core.messages import tr, tr_count
from explorer.core.remedies import Remedy
from explorer.formats.metadata_keys import INFERRED_STATE
from explorer.training.naming.evidence import evidence_in_words
from explorer.training.naming.names import namings
from explorer.training.naming.results import Naming, Weight
from explorer.training.optimizers.base import Optimizer, Slot
from explorer.training.optimizers.discovery import copied_optimizers
from explorer.training.weights.state_dict import StateDict


class OptimizerMatch(NamedTuple):
    optimizer: Optimizer
    # By the key of each weight that it trains. Every name of a tied weight is there.
    by_weight: dict[str, Slot]
    # What the match rests on, if it is an inference. This is stored in files, so it is not translated.
    inferred_basis: str | None
    # The path of the weights that it really trains, if the chosen ones are a copy of those.
    trains_instead: str | None

    @property
    def inferred_from(self) -> str | None:
        """`inferred_basis` as the user reads it."""
        return evidence_in_words(self.inferred_basis) if self.inferred_basis else None


def match_optimizer(
    whole: Checkpoint,
    model: StateDict,
    selected: StateDict,
    is_dropped: Callable[[str], bool] = lambda path: False,
) -> OptimizerMatch | None:
    """`model` is as `whole` has it, and `selected` is the same model after dropping and renaming."""
    optimizer = _optimizer_of(whole, model, is_dropped)
    if optimizer is None:
        return None
    naming = namings(whole)[optimizer]
    by_identity, trains_instead = _by_identity(model, _with_weights(optimizer, naming))
    if optimizer.slots and not by_identity and any(naming.names):
        raise no_equivalent(tr("The optimizer trains other weights than those in {path}.", path=model.path))
    by_weight = _by_weight(optimizer, naming, model, selected, by_identity)
    if naming.is_inferred:
        return OptimizerMatch(optimizer, by_weight, naming.basis, trains_instead)
    inferred_earlier = whole.metadata_at(optimizer.path).get(INFERRED_STATE)
    return OptimizerMatch(optimizer, by_weight, inferred_earlier, trains_instead)


def _optimizer_of(whole: Checkpoint, model: StateDict, is_dropped: Callable[[str], bool]) -> Optimizer | None:
    copies, named = copied_optimizers(whole), namings(whole)
    found = [one for one in named if one not in copies and not is_dropped(one.path)]
    if len(found) <= 1:
        return found[0] if found else None
    own = [one for one in found if model in named[one].models and any(named[one].names)]
    if not own:
        keys = model.tensors.keys()
        own = [one for one in found if any(trained.tensors.keys() == keys for trained in named[one].models)]
    if len(own) != 1:
        raise no_equivalent(
            tr(
                "The file does not show one optimizer for these weights; it has {paths}. Leave out the "
                "others with {drop}.",
                paths=text.some([one.path for one in own or found]),
                drop=Remedy("drop"),
            )
        )
    return own[0]


def _with_weights(optimizer: Optimizer, naming: Naming) -> list[tuple[Slot, Weight]]:
    pairs = []
    for position, (slot, name) in enumerate(zip(optimizer.slots, naming.names, strict=True)):
        if name and name.weight:
            pairs.append((slot, name.weight))
        # Where there is only one group, a parameter with no state needs no name.
        elif slot.state or len(optimizer.groups) > 1:
            raise unmatched_slot(naming, position)
    return pairs


def note_on_inference(evidence: str) -> str:
    return tr(
        "The file does not say whose optimizer state is whose. That was inferred from {evidence}, and is "
        "wrong if the script listed layers of one shape in another order.",
        evidence=evidence,
    )


def unmatched_slot(naming: Naming, position: int) -> Refused:
    return no_equivalent(
        tr_count(
            "{count:,} parameter of the optimizer, such as number {position}, could not be matched "
            "to a weight ({cause}), so its state cannot follow.",
            "{count:,} parameters of the optimizer, such as number {position}, could not be matched "
            "to a weight ({cause}), so its state cannot follow.",
            naming.names.count(None) or 1,
            position=position,
            cause=naming.evidence,
        )
    )


def _by_identity(
    model: StateDict, pairs: list[tuple[Slot, Weight]]
) -> tuple[dict[Hashable, Slot], str | None]:
    """The state of each of the model's tensors. If it is another model's state, also that model's path."""
    own = {
        weight.tensor.identity: slot for slot, weight in pairs if weight.tensor.identity in model.identities
    }
    if own:
        return own, None
    # An averaged copy has the raw model's keys and shapes.
    borrowed: dict[Hashable, Slot] = {}
    lender = None
    for slot, weight in pairs:
        copy = model.tensors.get(weight.key)
        if copy is not None and copy.shape == weight.tensor.shape:
            borrowed[copy.identity] = slot
            lender = weight.model.path
    return borrowed, lender


def _by_weight(
    optimizer: Optimizer,
    naming: Naming,
    model: StateDict,
    selected: StateDict,
    by_identity: dict[Hashable, Slot],
) -> dict[str, Slot]:
    found = {}
    if optimizer.keys_are_internal_names:
        # The copies of a tied weight share their internal name, and nothing else.
        slots = {
            name: by_identity.get(model.tensors[key].identity)
            for key, name in reversed(model.paddle_names.items())
        }
        found = {key: slot for key, name in selected.paddle_names.items() if (slot := slots.get(name))}
    elif not naming.complete:
        # The unnamed parameters have no state, and may be any of the model's.
        found = {key: Slot(key, 0, {}, None) for key in selected.parameters}
    for key, tensor in selected.tensors.items():
        if tensor.identity in by_identity:
            found[key] = by_identity[tensor.identity]
    return found
