"""What a result about a checkpoint's tree does not cover."""

from explorer.core import text
from explorer.core.account import Unread
from explorer.core.checkpoint import Checkpoint
from explorer.core.objects import fields_of
from explorer.core.tensor import Tensor
from explorer.formats.quantized import quantized
from explorer.training.ranks import piece_of, state_is_elsewhere


def beyond_the_tree(checkpoint: Checkpoint) -> list[Unread]:
    """What is unread by its nature: no further file could be opened to cover it."""
    found = []
    if piece := piece_of(checkpoint):
        found.append(
            Unread("the other shards" if piece.has_whole_tensors else "the other ranks", piece.in_words)
        )
    elif elsewhere := state_is_elsewhere(checkpoint):
        found.append(Unread("what each rank saved", elsewhere))
    if coded := quantized(checkpoint):
        schemes = text.some(list(dict.fromkeys(one.scheme for one in coded)))
        found.append(
            Unread(
                f"the values of {text.counted(len(coded), 'quantized tensor')}",
                f"Tensors such as {coded[0].path} are quantized ({schemes}), and their codes are not "
                "decoded.",
            )
        )
    if as_keys := _only_as_keys(checkpoint):
        found.append(
            Unread(
                f"the keys of {text.some(as_keys)}",
                "Some tensors are only keys of a dict, and are not listed.",
            )
        )
    return found


def _only_as_keys(checkpoint: Checkpoint) -> list[str]:
    """The dicts with such keys. Those of a pickled optimizer's state are in its groups too."""
    keyed = [
        (path or "the top level", key.identity)
        for path, mapping in checkpoint.index.mappings
        for key in fields_of(mapping) or ()
        if type(key) is not str and isinstance(key, Tensor)
    ]
    listed = {tensor.identity for _, tensor in checkpoint.tensors} if keyed else set()
    return list(dict.fromkeys(path for path, identity in keyed if identity not in listed))
