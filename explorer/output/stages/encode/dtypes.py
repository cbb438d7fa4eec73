"""Gives each tensor a form and a dtype that the output's format holds, or refuses it."""

from dataclasses import replace

from explorer.core import text, tree
from explorer.core.derived import Packed, origins
from explorer.core.errors import ChoiceNeeded, Refused
from explorer.core.messages import tr
from explorer.core.remedies import Remedy
from explorer.core.tensor import Encoded, Tensor
from explorer.edits.casting import cast_type, cast_weight
from explorer.output.planning.output_file import OutputFile, with_every_dtype_held
from explorer.output.stages.state import ExportState

_UNNAMED = tr("A tensor")


def decode_sparse_and_quantized(export: ExportState) -> ExportState:
    """Only torch files hold such tensors. Elsewhere the option `dtype` asks for their plain values."""
    if not any(isinstance(tensor, Encoded) for _, tensor in export.listed.tensors):
        return export
    files = []
    for file in export.files:
        encoded = _encoded_in(file)
        meta = text.some([path for path, tensor in encoded.items() if tensor.form == "meta"])
        if meta and file.target.holds_torch_tensors:
            export = export.with_notes(
                tr("These meta tensors have no values, and stay so: {paths}.", paths=meta)
            )
        elif meta:
            raise Refused(
                tr(
                    "{format} cannot hold meta tensors, which have no values: {paths}. Leave them out with "
                    "{drop}.",
                    format=file.target.title,
                    paths=meta,
                    drop=Remedy("drop"),
                )
            )
        elif encoded and not file.target.holds_torch_tensors:
            file = _decoded(file, encoded, export.options.dtype)
            export = export.with_warnings(
                tr(
                    "Written as plain values, no longer sparse or quantized: {paths}.",
                    paths=text.some(list(encoded)),
                )
            )
        files.append(file)
    return replace(export, files=tuple(files))


def _encoded_in(file: OutputFile) -> dict[str, Encoded]:
    found = {}
    for path, tensor in file.index.tensors:
        inputs, _ = origins(tensor)
        for source in inputs:
            if isinstance(source, Encoded):
                found[path or tr("the tensor")] = source
    return found


def _decoded(file: OutputFile, encoded: dict[str, Encoded], dtype: str | None) -> OutputFile:
    if dtype is None:
        question = tr(
            "{format} cannot hold sparse or quantized tensors: {paths}. They can be written as plain values, "
            "or left out with {drop}.",
            format=file.target.title,
            paths=text.some(list(encoded)),
            drop=Remedy("drop"),
        )
        raise ChoiceNeeded(question, "dtype", [Remedy("dtype", "float32")])
    paths = {tensor: path for path, tensor in encoded.items()}

    def plain(value: object) -> Tensor | None:
        if not isinstance(value, Encoded):
            return None
        dense = Packed(value, "dequantize" if value.form == "quantized" else "make dense")
        return cast_weight(dense, dtype, paths.get(value, _UNNAMED)) or dense

    return replace(file, root=tree.clone(file.root, plain))


def widen_floats(export: ExportState) -> ExportState:
    """A cast touches only weights, but float32 also holds every other float that the format lacks."""
    dtype = export.options.dtype
    if not dtype or cast_type(dtype) != "float32" or export.target.holds_torch_tensors:
        return export
    return replace(export, files=tuple(map(_widened, export.files)))


def _widened(file: OutputFile) -> OutputFile:
    def wider(value: object) -> Tensor | None:
        if isinstance(value, Tensor) and not file.target.can_hold(value):
            return cast_weight(value, "float32", _UNNAMED)
        return None

    return replace(file, root=tree.clone(file.root, wider))


def require_dtypes(export: ExportState) -> ExportState:
    return replace(export, files=tuple(with_every_dtype_held(file, export.source) for file in export.files))
