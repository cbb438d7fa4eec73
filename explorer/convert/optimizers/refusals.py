"""The refusals that several steps of an optimizer's conversion share."""

from explorer.convert.optimizers.rules import ADAMS
from explorer.core.errors import ChoiceNeeded, Refused
from explorer.core.messages import sentences, tr
from explorer.core.remedies import Remedy


def which_adam(question: str) -> ChoiceNeeded:
    return ChoiceNeeded(question, "kind", [Remedy("set", {"kind": kind}) for kind in ADAMS])


def no_equivalent(cause: str) -> Refused:
    """The optimizer cannot be converted, though the weights can."""
    advice = tr("Convert the weights alone with {weights_only}.", weights_only=Remedy("weights_only", True))
    return Refused(sentences(cause, advice))


def cannot_follow(cause: str) -> Refused:
    """The optimizer's state has no place in the template's model, though the weights have."""
    advice = tr("Fit the weights alone with {weights_only}.", weights_only=Remedy("weights_only", True))
    return Refused(sentences(cause, advice))
