"""The `ckpt export` line that does what the dialog would."""

import os
from dataclasses import replace
from pathlib import Path

from explorer.core.checkpoint import Checkpoint
from explorer.core.remedies import Command, Remedy, as_typed
from explorer.formats.safetensors.specs import SAFETENSORS
from explorer.output.options import OPTIONS, ExportOptions
from explorer.output.recipes import local_files
from explorer.output.targets import target_named_by


def export_command(
    source: Checkpoint, out: Path, options: ExportOptions, verify: bool, python: str | None
) -> str:
    """It can be run in any folder. It holds no credentials, and replaces nothing."""
    spelled = f"{out}{os.sep}" if options.model_folder else str(out)
    if options.model_folder:
        to = None if options.to == SAFETENSORS.name else options.to
        options = replace(options, to=to, model_folder=False, weights_only=False)
    elif (named := target_named_by(out)) and named.name == options.to:
        options = replace(options, to=None)
    choices = options.without_credentials()
    choices |= {name: file.absolute() for name, file in local_files(choices).items()}
    flags = [Remedy("out", spelled), Remedy("with_", [other.path.absolute() for other in source.attached])]
    for name, value in choices.items():
        flags.append(Remedy(OPTIONS[name].opposite, True) if value is False else Remedy(name, value))
    if verify:
        flags.append(Remedy("verify", True))
    if python:
        flags.append(Remedy("python", python))
    return as_typed(
        Command("export", (str(source.path.absolute()),), tuple(flag for flag in flags if flag.value != []))
    )
