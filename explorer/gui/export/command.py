"""The `ckpt export` line that does what the dialog would."""

import os
from dataclasses import replace
from pathlib import Path

from explorer.core.checkpoint import Checkpoint
from explorer.core.remedies import Command, Remedy, as_typed
from explorer.formats.safetensors.specs import SAFETENSORS
from explorer.output.options import OPTIONS, ExportOptions
from explorer.output.recipes import with_local_files
from explorer.output.targets import target_named_by


def export_command(
    source: Checkpoint, out: Path, options: ExportOptions, verify: bool, python: str | None
) -> str:
    """It can be run in any folder. It holds no credentials, and replaces nothing."""
    to_out, *rest = export_flags(out, options, verify, python)
    if attached := [other.path.absolute() for other in source.attached]:
        rest.insert(0, Remedy("with_", attached))
    return as_typed(Command("export", (str(source.path.absolute()),), (to_out, *rest)))


def export_flags(out: Path, options: ExportOptions, verify: bool, python: str | None) -> tuple[Remedy, ...]:
    """The output comes first."""
    spelled = f"{out}{os.sep}" if options.model_folder else str(out)
    if options.model_folder:
        to = None if options.to == SAFETENSORS.name else options.to
        options = replace(options, to=to, model_folder=False, weights_only=False)
    elif (named := target_named_by(out)) and named.name == options.to:
        options = replace(options, to=None)
    choices = with_local_files(options.without_credentials(), Path.absolute)
    flags = [Remedy("out", spelled)]
    for name, value in choices.items():
        flags.append(Remedy(OPTIONS[name].opposite, True) if value is False else Remedy(name, value))
    if verify:
        flags.append(Remedy("verify", True))
    if python:
        flags.append(Remedy("python", python))
    return tuple(flags)
