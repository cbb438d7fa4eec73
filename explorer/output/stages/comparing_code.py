"""The code that runs the source's model and the fitted one on one input. No file can show that they agree.

None of it is translated. Text from a file enters it only through repr().
"""

import re
from pathlib import Path
from typing import Any, NamedTuple

from explorer.convert.fitting.fitted import FittedWeights
from explorer.core.checkpoint import Checkpoint
from explorer.core.paths import Location
from explorer.core.tree import is_within
from explorer.formats.registry import spec_of
from explorer.output.stages.as_read import model_as_read
from explorer.output.stages.state import ExportState
from explorer.output.stages.subscripts import subscripts
from explorer.output.stages.template import closest_match
from explorer.training.weights.discovery import state_dicts
from explorer.training.weights.state_dict import StateDict
from explorer.training.weights.wrappers import unevenly_wrapped, wrappers_in

# By the name of a format: what to import, and the call that reads a file.
_READERS = {
    "torch": ("torch", 'torch.load({}, map_location="cpu")'),
    "torch-legacy": ("torch", 'torch.load({}, map_location="cpu")'),
    "paddle": ("paddle", "paddle.load({})"),
}
_TO_TENSOR = {"torch": "torch.from_numpy", "paddle": "paddle.to_tensor"}
_TOKENS = re.compile(r"(word|tok|embed_tokens|wte|shared|^embed(ding)?s?|^emb)[^.]*\.weight$")


class _Saved(NamedTuple):
    """One model's weights, and where they are."""

    framework: str
    model: StateDict | None
    format: str
    # Several are shards.
    files: list[Location]
    # The code that leads from what a file holds to the weights. None if there is none.
    inside: str | None
    # False if the model may have keys that the file lacks, such as the second name of a tied weight.
    is_complete: bool = True


def comparing_code(export: ExportState) -> str:
    """`export` is as the last stage leaves it. Empty if it holds an optimizer alone."""
    assert export.fit is not None
    source = export.source
    model = model_as_read(source, export.fit.fitted.source.weights)
    if model is None:
        return ""
    layouts = export.layouts
    ours = _in_source(source, model, layouts.source or layouts.output or "torch")
    theirs = _in_output(export, layouts.output or layouts.source or "torch")
    sides = {
        "source": ours._replace(is_complete=ours.format != "safetensors"),
        "target": theirs._replace(is_complete=has_every_key(export.fit.fitted)),
    }
    modules = {side.framework for side in sides.values()}
    loading = []
    for variable, side in sides.items():
        module, lines = _loading(variable, side)
        modules.add(module)
        loading += lines
    pairs = ", ".join(f"({variable}, {_TO_TENSOR[side.framework]})" for variable, side in sides.items())
    # Not translated: code.
    return "\n".join(
        [
            "# Build both models first: `source` as it was trained, and `target` as the template has it.",
            "import numpy as np",
            *(f"import {module}" for module in sorted(modules)),
            *loading,
            f"x = {_input(model, ours.framework)}  # a guess: any input of both models will do",
            "outputs = []",
            f"for model, to_tensor in [{pairs}]:",
            "    model.eval()",
            "    y = model(to_tensor(x))",
            "    while isinstance(y, (dict, list, tuple)):  # the first of several outputs",
            "        y = next(iter(y.values() if isinstance(y, dict) else y))",
            "    outputs.append(np.array(y.tolist()))",
            "shared = tuple(map(slice, np.minimum(outputs[0].shape, outputs[1].shape)))  # heads may differ",
            'print("Largest difference:", np.abs(outputs[0][shared] - outputs[1][shared]).max())',
            'print("Largest output:", np.abs(outputs[0]).max())',
        ]
    )


def has_every_key(fitted: FittedWeights) -> bool:
    """A template that cannot share storage may leave out the second name of a tied weight."""
    return fitted.target.keeps_order and "skipped" not in fitted.gaps.values()


def _in_source(source: Checkpoint, model: StateDict, framework: str) -> _Saved:
    name, part = next(
        ((name, part) for name, part in source.parts.items() if is_within(model.path, name)), ("", source)
    )
    path = model.path.removeprefix(name).lstrip("/")
    if part.format.name == "sharded" and part.format.inner:
        shards = [file.path for file in part.files if file.path.suffix != ".json"]
        return _Saved(framework, model, spec_of(part.format.inner).name, shards, "")
    is_plain_file = [file.path.name for file in part.files] == [part.name] and not part.cut_short
    return _Saved(
        framework,
        model,
        spec_of(part.format).name,
        [part.path],
        _way_to(part.root, path, model) if is_plain_file else None,
    )


def _in_output(export: ExportState, framework: str) -> _Saved:
    if export.sharded_as:
        shards: list[Location] = [file.path for file in export.files if file.target is export.target]
        return _Saved(framework, None, export.target.name, shards, "")
    models = sorted(state_dicts(export.output_as_checkpoint()), key=lambda one: one.is_average)
    match = closest_match(models, export.template) if export.template else None
    inside = _way_to(export.file.root, match.model.path, match.model) if match else None
    return _Saved(framework, match.model if match else None, export.target.name, [export.file.path], inside)


def _way_to(root: Any, path: str, model: StateDict) -> str | None:
    """Loading a pickled module would run the file's code."""
    return None if model.is_module else subscripts(root, path)


def _loading(variable: str, saved: _Saved) -> tuple[str, list[str]]:
    """The module that it needs, and the lines. Not translated: code."""
    is_torch = saved.framework == "torch"
    module, call = _READERS.get(saved.format, (saved.framework, ""))
    if saved.format == "safetensors":
        module = f"safetensors.{saved.framework}"
        call = f"{module}.load_file({{}})"
    elif saved.format == "npz":
        call = f"{{{{key: {_TO_TENSOR[saved.framework]}(value) for key, value in np.load({{}}).items()}}}}"
    if not call or saved.inside is None or not all(isinstance(file, Path) for file in saved.files):
        return saved.framework, [f"# Load `{variable}` as your script does, from {saved.files[0].name!r}."]

    paths = [str(file) for file in saved.files]
    if len(paths) == 1:
        lines = [f"weights = {call.format(repr(paths[0]))}{saved.inside}"]
    else:
        lines = [
            f"weights = {{key: value for path in {paths!r} for key, value in {call.format('path')}.items()}}"
        ]
    if saved.model and not unevenly_wrapped(saved.model.entries):
        wrappers = sorted(wrappers_in(saved.model.entries), key=lambda wrapper: wrapper == "module.")
        calls = (
            f".removeprefix({one!r})" if one == "module." else f".replace({one!r}, '')" for one in wrappers
        )
        if bare := "".join(calls):
            lines.append(f"weights = {{key{bare}: value for key, value in weights.items()}}")
    if not is_torch:
        return module, [*lines, f"{variable}.set_state_dict(weights)"]
    if not saved.is_complete:
        return module, [
            *lines,
            f"print({variable}.load_state_dict(weights, strict=False))  # lists what it lacks",
        ]
    return module, [*lines, f"{variable}.load_state_dict(weights)"]


def _input(model: StateDict, framework: str) -> str:
    """What the first layer seems to take. Not translated: code."""
    shapes = {
        key: one.shape for key, one in model.parameters.items() if len(one.shape) > 1 and "weight" in key
    }
    if rows := [shape[0] for key, shape in shapes.items() if _TOKENS.search(key) and len(shape) == 2]:
        return f'np.random.randint({min(rows[0], 100)}, size=(2, 8), dtype="int64")'
    kernels = [shape for shape in shapes.values() if len(shape) > 2]
    first = next(iter(shapes.values()), (1, 1))
    if kernels and (len(first) > 2 or min(shape[1] for shape in kernels) in (1, 3)):
        # The keys may have been sorted, but the first convolution has the fewest channels.
        kernel = min(kernels, key=lambda shape: shape[1])
        size = [kernel[1], *[224 if len(kernel) < 5 else 32] * (len(kernel) - 2)]
    else:
        size = [first[1] if framework == "torch" else first[0]]
    return f'np.random.rand(2, {", ".join(map(str, size))}).astype("float32")'
