"""The code that loads a converted model and its optimizer."""

from collections.abc import Mapping, Sequence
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


def plain_paddle_code(weights: Path, state: Path) -> str:
    """For files that have the script's own internal names. Not translated: it is code."""
    loads = {"model": weights, "optimizer": state}
    return "\n".join(f"{name}.set_state_dict(paddle.load({str(path)!r}))" for name, path in loads.items())


def torch_code(
    path: Path,
    optimizer_code: str,
    has_model: bool,
    model: str = '["model"]',
    optimizer: str = '["optimizer"]',
    schedulers: Sequence[str] = (),
    is_strict: bool = True,
) -> str:
    """Each part is given by the subscripts that lead to it. Not translated: it is code."""
    lines = [f"saved = torch.load({str(path)!r})"]
    if has_model:
        lines.append(f"model.load_state_dict(saved{model}{'' if is_strict else ', strict=False'})")
    lines.append(optimizer_code)
    # A scheduler that is built after loading would put its first rate in place of the saved one.
    lines += [f"# Build the scheduler here, and load it from saved{one}." for one in schedulers]
    return "\n".join([*lines, f"optimizer.load_state_dict(saved{optimizer})"])
