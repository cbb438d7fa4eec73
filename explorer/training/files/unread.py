"""What a result about a checkpoint's tree does not cover."""

from explorer.core import text
from explorer.core.account import Unread
from explorer.core.checkpoint import Checkpoint
from explorer.core.messages import tr, tr_count
from explorer.core.objects import fields_of
from explorer.core.tensor import Tensor
from explorer.formats.quantized import quantized
from explorer.training.files.partial import partial_file, state_is_elsewhere


def beyond_the_tree(checkpoint: Checkpoint) -> list[Unread]:
    """What is unread by its nature: no further file could be opened to cover it."""
    found = (_other_parts(checkpoint), _quantized_values(checkpoint), _tensors_as_keys(checkpoint))
    return [one for one in found if one]


def _other_parts(checkpoint: Checkpoint) -> Unread | None:
    if partial := partial_file(checkpoint):
        others = tr("the other shards") if partial.has_whole_tensors else tr("the other ranks")
        return Unread(others, partial.in_words)
    elsewhere = state_is_elsewhere(checkpoint)
    if elsewhere and all(one.reason != elsewhere for one in checkpoint.unread):
        return Unread(tr("what each rank saved"), elsewhere)
    return None


def _quantized_values(checkpoint: Checkpoint) -> Unread | None:
    coded = quantized(checkpoint)
    if not coded:
        return None
    return Unread(
        tr_count(
            "the values of {count:,} quantized tensor",
            "the values of {count:,} quantized tensors",
            len(coded),
        ),
        tr(
            "Tensors such as {path} are quantized ({schemes}), by a rule that is unknown or that the files "
            "do not settle.",
            path=coded[0].path,
            schemes=text.some(list(dict.fromkeys(one.scheme for one in coded))),
        ),
    )


def _tensors_as_keys(checkpoint: Checkpoint) -> Unread | None:
    keyed = [
        (path, key.identity)
        for path, mapping in checkpoint.index.mappings
        for key in fields_of(mapping) or ()
        if type(key) is not str and isinstance(key, Tensor)
    ]
    if not keyed:
        return None
    # The keys of a pickled optimizer's state are in its groups too, and so are listed.
    listed = {tensor.identity for _, tensor in checkpoint.tensors}
    paths = dict.fromkeys(path for path, identity in keyed if identity not in listed)
    if not paths:
        return None
    return Unread(
        tr("the keys of {dicts}", dicts=text.some([path or tr("the top level") for path in paths])),
        tr("Some tensors are only keys of a dict, and are not listed."),
    )
