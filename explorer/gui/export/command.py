"""The `ckpt export` line that does what the dialog would."""

from dataclasses import replace
from pathlib import Path

from explorer.core.checkpoint import Checkpoint
from explorer.core.paths import as_path
from explorer.core.remedies import shell_line
from explorer.core.urls import is_url
from explorer.output.options import ExportOptions
from explorer.output.targets import target_named_by


def export_command(
    source: Checkpoint, out: Path, options: ExportOptions, verify: bool, python: str | None
) -> str:
    """It can be run in any folder. It holds no credentials, and replaces nothing."""
    if (named := target_named_by(out)) and named.name == options.to:
        options = replace(options, to=None)
    if options.like and not is_url(options.like):
        options = replace(options, like=str(as_path(options.like).absolute()))
    words: list[object] = ["ckpt", "export", source.path.absolute(), "-o", out]
    for other in source.attached:
        words += ["--with", other.path.absolute()]
    words += options.arguments()
    if verify:
        words.append("--verify")
    if python:
        words += ["--python", python]
    return shell_line(words)
