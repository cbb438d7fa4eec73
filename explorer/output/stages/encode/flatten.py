"""Flattens a tree for a format that holds tensors by name and nothing else, such as safetensors."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping

from explorer.core import text, tree
from explorer.core.errors import Refused
from explorer.core.messages import tr
from explorer.core.objects import Ordered
from explorer.core.remedies import Remedy
from explorer.core.tensor import Tensor
from explorer.formats.pytorch.rebuild import is_special_tensor
from explorer.output.planning.output_file import OutputFile
from explorer.output.stages.left_out import LEFT_OUT_NAMED, paths_outside
from explorer.output.stages.state import ExportState


def flatten(export: ExportState) -> ExportState:
    file = export.file
    if file.target.holds != "names":
        return export
    _require_plain_tensors(file)
    tensors = {path or "tensor": tensor for path, tensor in file.index.tensors}
    _require_usable_names(file, tensors)
    export = export.with_root(tensors).with_warnings(*_losses(file, tensors))
    # Nearly every state_dict has them, and loads without them.
    if any(type(mapping) is Ordered and mapping.metadata for _, mapping in file.index.mappings):
        export = export.with_notes(_left_out(file, [tr("the modules' versions (_metadata)")]))
    if len(file.index.mappings) > 1 and any("/" in path for path in tensors):
        return export.with_notes(
            tr("Tensors are named by their paths. For names that load into a model, export clean weights.")
        )
    return export


def _require_plain_tensors(file: OutputFile) -> None:
    special = [
        tree.join(path, name)
        for path, mapping in file.index.mappings
        for name, child in tree.named_children(mapping)
        if is_special_tensor(child)
    ]
    if unheld := special or [path for path, _ in file.index.storages]:
        raise Refused(
            tr(
                "{format} cannot hold bare storages, or tensors with a layout of their own: {paths}. Leave "
                "them out with {drop}.",
                format=file.target.title,
                paths=text.some(unheld),
                drop=Remedy("drop"),
            )
        )


def _require_usable_names(file: OutputFile, tensors: Mapping[str, Tensor]) -> None:
    taken = [key for key in file.target.reserved_keys if key in tensors]
    if len(tensors) < len(file.index.tensors):
        uses = Counter(path or "tensor" for path, _ in file.index.tensors)
        taken = [name for name, count in uses.items() if count > 1]
    if taken:
        raise Refused(
            tr("Two entries would both be called {names}. Drop one of them.", names=text.some(taken))
        )
    try:
        "".join(tensors).encode()
    except UnicodeEncodeError:
        raise Refused(
            tr("A key is not valid Unicode, so {format} cannot hold it.", format=file.target.title)
        ) from None


def _left_out(file: OutputFile, lost: list[str]) -> str:
    return tr(
        "Left out, as {format} holds only tensors: {paths}.",
        format=file.target.title,
        paths=text.some(lost, LEFT_OUT_NAMED),
    )


def _losses(file: OutputFile, tensors: Mapping[str, Tensor]) -> Iterator[str]:
    title = file.target.title
    lost = list(paths_outside(file.root, [path for path, _ in file.index.tensors]))
    if lost:
        yield _left_out(file, lost)
    first_paths: dict[Hashable, str] = {}
    ties = []
    for path, tensor in tensors.items():
        first = first_paths.setdefault(tensor.identity, path)
        if first != path:
            ties.append(f"{path} = {first}")
    if ties:
        yield tr(
            "{format} cannot share storage, so tied tensors are written once for each name: {ties}.",
            format=title,
            ties=text.some(ties),
        )
