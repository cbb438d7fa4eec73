"""What the names of an optimizer's parameters rest on, or why there are none."""

from enum import StrEnum, auto

from explorer.core.messages import tr


class Evidence(StrEnum):
    NAME_TABLE = auto()
    SHARED_STORAGE = auto()
    SAVED_NAMES = auto()
    NO_INTERNAL_NAMES = auto()
    NO_STATE = auto()
    NO_FIT = auto()
    NO_WEIGHTS = auto()
    # Inferred names. A converted file keeps these values in its metadata, so they never change.
    # Not translated: stored in files.
    SHAPES_AND_ORDER = "shapes and the model's order"
    # Not translated: stored in files.
    ORDER = "only the model's order"
    # Not translated: stored in files.
    UNIQUE_SHAPES = "unique shapes; the order is of no help"
    # Not translated: stored in files.
    WITH_OUTSIDERS = "shapes and the model's order; it trains more than the model"
    # Not translated: stored in files.
    BLOCKS = "shapes and block numbers"
    # Not translated: stored in files.
    ARCHITECTURE = "shapes, block numbers and the architecture's order of layers"
    # Not translated: stored in files.
    MOMENTS = "shapes, block numbers and the values of the adapters' moments"
    # Not translated: stored in files.
    INFERRED_EARLIER = "shapes, when the file was edited or converted"


_IN_WORDS: dict[str, str] = {
    Evidence.NAME_TABLE: tr("Paddle's name table"),
    Evidence.SHARED_STORAGE: tr("storage shared with the weights"),
    Evidence.SAVED_NAMES: tr("names saved with the optimizer"),
    Evidence.NO_INTERNAL_NAMES: tr(
        "no weights with matching internal names were found; attach the .pdparams"
    ),
    Evidence.NO_STATE: tr("it has no state to show which weights are its own"),
    Evidence.NO_FIT: tr("the state does not fit the weights"),
    Evidence.NO_WEIGHTS: tr("there are no weights to match; attach the model's file"),
    Evidence.SHAPES_AND_ORDER: tr("shapes and the model's order"),
    Evidence.ORDER: tr("only the model's order"),
    Evidence.UNIQUE_SHAPES: tr("unique shapes; the order is of no help"),
    Evidence.WITH_OUTSIDERS: tr("shapes and the model's order; it trains more than the model"),
    Evidence.BLOCKS: tr("shapes and block numbers"),
    Evidence.ARCHITECTURE: tr("shapes, block numbers and the architecture's order of layers"),
    Evidence.MOMENTS: tr("shapes, block numbers and the values of the adapters' moments"),
    Evidence.INFERRED_EARLIER: tr("shapes, when the file was edited or converted"),
}


def evidence_in_words(basis: str) -> str:
    """`basis` is an `Evidence`, or whatever a file has stored as one."""
    return _IN_WORDS.get(basis, basis)
