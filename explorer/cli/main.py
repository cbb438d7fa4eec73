"""`ckpt`: finds the command, runs it, and turns what goes wrong into an exit status."""

import io
import sys
from collections import UserDict
from contextlib import redirect_stderr, redirect_stdout
from typing import Any

import click

from explorer import __version__
from explorer.cli import terminal
from explorer.cli.results import ERROR
from explorer.core.errors import CheckpointError
from explorer.core.messages import tr
from explorer.core.os_errors import cause_of
from explorer.core.speed import imported
from explorer.core.urls import without_credentials

# Each is a function in the module of its name.
_COMMANDS = ("info", "check", "diff", "history", "edit", "export", "average", "register")


class _ImportedOnUse(UserDict[str, Any]):
    """So that a listing does not wait for the code that writes."""

    def __getitem__(self, name: str) -> click.Command:
        if name not in self:
            raise KeyError(name)
        command: click.Command = imported(f"explorer.cli.{name}:{name}")
        return command


@click.group(
    commands=_ImportedOnUse(dict.fromkeys(_COMMANDS)),
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    help=tr(
        "See, edit and export PyTorch and Paddle checkpoints without running them.\n\n"
        "PATH is a file, a folder with one checkpoint in parts, or a URL. NODE is a path in the tree, such "
        "as optimizers/0. SEL is a group's number or name, several numbers (0,2-4), or a glob over parameter "
        "names (backbone.*)."
    ),
)
@click.version_option(__version__, prog_name="ckpt")
def ckpt() -> None:
    pass


def run(arguments: list[str] | None = None) -> int:
    """A command runs to its end, whatever becomes of its streams."""
    out, err = terminal.Stream(sys.stdout), terminal.Stream(sys.stderr)
    with redirect_stdout(out), redirect_stderr(err):
        status = _run(arguments)
        out.flush()
        if out.failure is None:
            return status
        terminal.error(
            tr(
                "The result could not be printed: {cause}. The command itself ran to its end, with status "
                "{status}, and any files that it wrote are whole.",
                cause=cause_of(out.failure),
                status=status,
            )
        )
        return ERROR


def _run(arguments: list[str] | None) -> int:
    try:
        # Globs are ours to match; click would expand them against the current folder on Windows.
        ckpt.main(arguments, prog_name="ckpt", standalone_mode=False, windows_expand_args=False)
    except SystemExit as leaving:
        return int(leaving.code or 0)
    except click.ClickException as error:
        error.show(shown := io.StringIO())
        sys.stderr.write(without_credentials(shown.getvalue()))
        return ERROR
    except CheckpointError as error:
        terminal.error(str(error))
        return ERROR
    except (click.Abort, KeyboardInterrupt):
        terminal.error(tr("Cancelled."))
        return ERROR
    return 0
