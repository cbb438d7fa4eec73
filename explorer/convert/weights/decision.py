"""What a layer was found to be, how sure that is, and why."""

from typing import Literal, NamedTuple


class Decision(NamedTuple):
    """Only `reason` is translated. The other fields hold fixed words."""

    # A key of LAYER_KINDS.
    kind: str
    certainty: Literal["exact", "inferred", "chosen", "open"]
    # A clause, which is shown after a colon.
    reason: str
    # For an open decision: the kinds that the layer may be.
    choices: tuple[str, ...] = ()
    # Set where the kind comes from the layer's class, or from its name alone.
    basis: Literal["class", "name"] | None = None


UNCHANGED = Decision("as-is", "exact", "")


def undecided(reason: str, *choices: str) -> Decision:
    """The layer is left as it is until the user chooses."""
    return Decision("as-is", "open", reason, choices)
