"""Fits a tree to what its target format can hold, and says what is lost on the way."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from explorer.core import text, tree
from explorer.core.checkpoint import Checkpoint
from explorer.core.derived import Packed, origins
from explorer.core.errors import ChoiceNeeded, Refused
from explorer.core.objects import Ordered
from explorer.core.remedies import Remedy
from explorer.core.tensor import Encoded, Tensor
from explorer.edits.casting import cast_weight
from explorer.formats.paddle.pickled import MAYBE_BFLOAT16, NAME_TABLE
from explorer.formats.pickles.arrays import expected_as_arrays
from explorer.formats.pytorch.rebuild import is_special_tensor
from explorer.formats.safetensors import METADATA_KEY
from explorer.output.planning.plan import OutputFile, Plan
from explorer.output.targets import PADDLE, SAFETENSORS, TORCH


def outside(root: Any, kept: list[str]) -> Iterator[str]:
    """The outermost nodes that neither are kept nor hold anything that is."""
    whole, ancestors = set(kept), {""}
    for path in {path.rpartition("/")[0] for path in kept}:
        while path not in ancestors:
            ancestors.add(path)
            path = path.rpartition("/")[0]
    pending = [("", root)]
    while pending:
        path, value = pending.pop()
        if path in ancestors and path not in whole:
            pending += reversed(
                [
                    (tree.join(path, name), child)
                    for name, child in tree.named_children(value)
                    if name not in (NAME_TABLE, "")
                ]
            )
        elif path not in whole:
            yield path


def flatten(plan: Plan, file: OutputFile) -> None:
    """safetensors and .npz hold tensors by name, and nothing else."""
    found, title = tree.index(file.root), file.target.title
    special = [
        tree.join(path, name)
        for path, mapping in found.mappings
        for name, child in tree.named_children(mapping)
        if is_special_tensor(child)
    ]
    if special or found.storages:
        paths = special or [path for path, _ in found.storages]
        raise Refused(
            f"{title} cannot hold bare storages, or tensors with a layout of their own: "
            f"{text.some(paths)}. Leave them out with --drop."
        )
    tensors = {path or "tensor": tensor for path, tensor in found.tensors}
    if len(tensors) < len(found.tensors) or (file.target is SAFETENSORS and METADATA_KEY in tensors):
        repeated = [path for path, count in Counter(path for path, _ in found.tensors).items() if count > 1]
        raise Refused(
            f"Two entries would both be called {text.some(repeated) or METADATA_KEY}. Drop one of them."
        )
    try:
        "".join(tensors).encode()
    except UnicodeEncodeError:
        raise Refused(f"A key is not valid Unicode, so {title} cannot hold it.") from None
    lost = list(outside(file.root, [path for path, _ in found.tensors]))
    lost += ["the modules' versions (_metadata)"] * any(
        type(value) is Ordered and bool(value.metadata) for _, value in found.mappings
    )
    if lost:
        plan.warnings.append(f"Left out, as {title} holds only tensors: {text.some(lost, 12)}.")
    first: dict[object, str] = {}
    if tied := [
        f"{path} = {first[tensor.identity]}"
        for path, tensor in tensors.items()
        if first.setdefault(tensor.identity, path) != path
    ]:
        plan.warnings.append(
            f"{title} cannot share storage, so tied tensors are written once for each name: "
            f"{text.some(tied)}."
        )
    if any("/" in path for path in tensors) and len(found.mappings) > 1:
        plan.notes.append(
            "Tensors are named by their paths. For names that load into a model, export clean weights."
        )
    file.root = tensors


def _stay_arrays(file: OutputFile) -> bool:
    """Paddle makes tensors of all bare arrays, unless the file has a named tensor or a name table."""
    if any(tensor.traits.paddle_name is not None for _, tensor in file.index.tensors):
        return True
    if isinstance(file.root, dict) and NAME_TABLE not in file.root:
        file.root = {**file.root, NAME_TABLE: {}}
    return isinstance(file.root, dict)


def widen(file: OutputFile) -> None:
    """A cast touches only weights, but float32 also holds every other float that the target lacks."""

    def wider(value: Any) -> Tensor | None:
        unfit = isinstance(value, Tensor) and not file.target.can_hold(value)
        return cast_weight(value, "float32", "A tensor") if unfit else None

    file.root = tree.clone(file.root, wider)


def check_fits(file: OutputFile, source: Checkpoint) -> None:
    unfit = [(path, tensor) for path, tensor in file.index.tensors if not file.target.can_hold(tensor)]
    if unfit and file.target is PADDLE and source.format.framework == "paddle" and _stay_arrays(file):
        unfit = [(path, tensor) for path, tensor in unfit if tensor.traits.origin is None]
    if unfit:
        names = text.some([f"{path or 'the tensor'} ({tensor.dtype.name})" for path, tensor in unfit])
        floats = all(tensor.dtype.kind == "float" for _, tensor in unfit)
        problem = f"{file.target.title} cannot hold {names}."
        if floats:
            raise ChoiceNeeded(problem, "dtype", [Remedy("dtype", "float32")])
        doubts = [note for note in source.notes if note.endswith(MAYBE_BFLOAT16)]
        raise Refused(" ".join([problem, "Leave it out with --drop, or choose another format.", *doubts]))


def keep_arrays(plan: Plan, file: OutputFile, source: Checkpoint) -> None:
    """A pickle lists its NumPy arrays as tensors, but its script may expect arrays."""
    if not any(tensor.traits.origin for _, tensor in source.tensors):
        return
    expected = expected_as_arrays(file.root, beside_torch_tensors=source.format.framework == "torch")
    plan.omissions |= dict.fromkeys(expected, "written as the NumPy array that it was")
    file.root = tree.clone(file.root, lambda value: value.traits.origin if id(value) in expected else None)


def warn_of_attached(plan: Plan, source: Checkpoint) -> None:
    if not (held := tree.attached(source.tensors)):
        return
    written = [pair for file in plan.files if file.target is TORCH for pair in file.index.tensors]
    kept = set(map(id, tree.attached(written).values()))
    if lost := [path for path, tensor in held.items() if id(tensor) not in kept]:
        plan.warnings.append(f"Left out, as they are attributes of other tensors: {text.some(lost, 12)}.")


def decode(plan: Plan, file: OutputFile, dtype: str | None) -> None:
    """Only torch files hold sparse and quantized tensors. Elsewhere a `dtype` asks for their plain values."""
    if plan.source is None or not any(isinstance(tensor, Encoded) for _, tensor in plan.source.tensors):
        return
    found = {
        path or "the tensor": one
        for path, tensor in tree.index(file.root).tensors
        for one in origins(tensor)[0]
        if isinstance(one, Encoded)
    }
    meta = [path for path, one in found.items() if one.form == "meta"]
    if file.target is TORCH or not found:
        plan.notes += [f"These meta tensors have no values, and stay so: {text.some(meta)}."] * bool(meta)
        return
    if meta:
        raise Refused(
            f"{file.target.title} cannot hold meta tensors, which have no values: {text.some(meta)}. Leave "
            "them out with --drop."
        )
    if dtype is None:
        raise ChoiceNeeded(
            f"{file.target.title} cannot hold sparse or quantized tensors: {text.some(list(found))}. "
            "They can be written as plain values, or left out with --drop.",
            "dtype",
            [Remedy("dtype", "float32")],
        )
    paths = {id(one): path for path, one in found.items()}

    def plain(value: Any) -> Tensor | None:
        if not isinstance(value, Encoded):
            return None
        dense = Packed(value, "dequantize" if value.form == "quantized" else "make dense")
        return cast_weight(dense, dtype, paths.get(id(value), "A tensor")) or dense

    file.root = tree.clone(file.root, plain)
    plan.warnings.append(f"Written as plain values, no longer sparse or quantized: {text.some(list(found))}.")
