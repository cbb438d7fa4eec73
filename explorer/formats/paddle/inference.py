"""Opens a .pdiparams file. It holds no names: those come from the program or the .info file beside it."""

from collections.abc import Mapping
from dataclasses import replace

from explorer.core import text
from explorer.core.account import SideData, Unread
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import CutShort
from explorer.core.files import Embedded, File
from explorer.core.messages import tr
from explorer.core.shapes import Shape
from explorer.core.tensor import StoredTensor, Tensor, Traits
from explorer.formats.failures import Damaged, Unsupported
from explorer.formats.paddle.programs import naming_files
from explorer.formats.paddle.specs import INFERENCE_SUFFIX, PADDLE_INFERENCE
from explorer.formats.paddle.streams import tensors_in


def read_parameters(file: File) -> Checkpoint:
    tensors = list(tensors_in(file))
    found = Checkpoint.of(file, PADDLE_INFERENCE.identity, None)
    model_names: dict[str, str] = {}
    # Only the first file may name the tensors: if that does not fit, they may be from another save.
    misfits: list[str] = []
    for beside in [] if isinstance(file, Embedded) else naming_files(file.path):
        try:
            described = beside.read()
        except (Damaged, CutShort, Unsupported) as error:
            needed = beside.needed and not isinstance(error, Unsupported)
            found = replace(
                found, unread=(*found.unread, Unread(beside.role, str(error), needed, beside.path))
            )
            misfits.append(beside.path.name)
            continue
        side_data = (*found.side_data, SideData(beside.role, beside.path))
        found = replace(found, side_data=side_data, names=found.names | described.pickled_names)
        model_names |= described.model_names
        named = _named(tensors, described.shapes)
        if named is None or misfits:
            misfits.append(beside.path.name)
        elif found.root is None:
            found = replace(found, root=named)
    if found.root is not None:
        return replace(found, model_names=model_names)
    if len(tensors) == 1 and file.path.suffix.lower() != INFERENCE_SUFFIX:
        return replace(found, root={file.path.name: tensors[0]})
    numbered = {str(number): one for number, one in enumerate(tensors)}
    return replace(found, root=numbered, notes=(_why_numbered(file, misfits),))


def _named(tensors: list[StoredTensor], shapes: Mapping[str, Shape | None]) -> dict[str, Tensor] | None:
    """None if the names are those of other tensors. Raises EOFError if they show that some are lost."""
    # They are saved in the order of their names as text.
    names = sorted(shapes)
    if not all(shapes[name] in (None, one.shape) for name, one in zip(names, tensors, strict=False)):
        return None
    if len(names) > len(tensors) and None not in shapes.values():
        raise EOFError
    if len(names) != len(tensors):
        return None
    return {name: one.with_traits(Traits(paddle_name=name)) for name, one in zip(names, tensors, strict=True)}


def _why_numbered(file: File, misfits: list[str]) -> str:
    if misfits:
        cause = tr("{files} does not describe it", files=text.some(misfits))
    elif isinstance(file, Embedded):
        cause = tr("unpack it beside its .json, .pdmodel or .pdiparams.info file to get them")
    else:
        cause = tr("they are in its .json, .pdmodel or .pdiparams.info file, and none lies beside it")
    return tr(
        "The tensors are numbered, as {name} holds no names: {cause}.", name=file.path.name, cause=cause
    )
