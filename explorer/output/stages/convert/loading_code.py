"""The code that loads a converted model and its optimizer."""

from collections.abc import Mapping
from pathlib import Path


def paddle_code(weights: Path, state: Path, optimizer_code: str, internal_names: Mapping[str, str]) -> str:
    """Not translated: it is code."""
    lines = [
        f"weights = paddle.load({str(weights)!r})",
        "model.set_state_dict(weights)",
        "for key, parameter in model.state_dict().items():",
        "    if key in weights:",
        "        parameter.name = weights[key].name  # the optimizer finds its state by this name",
    ]
    if len(set(internal_names.values())) < len(internal_names):
        lines += [
            "names = [parameter.name for parameter in model.parameters()]",
            'assert len(set(names)) == len(names), "The file ties weights that this model does not."',
        ]
    return "\n".join([*lines, optimizer_code, f"optimizer.set_state_dict(paddle.load({str(state)!r}))"])


def torch_code(path: Path, optimizer_code: str, has_model: bool) -> str:
    """Not translated: it is code."""
    lines = [f"saved = torch.load({str(path)!r})"]
    if has_model:
        lines.append('model.load_state_dict(saved["model"])')
    return "\n".join([*lines, optimizer_code, 'optimizer.load_state_dict(saved["optimizer"])'])
