"""`ckpt`: its commands, options and exit statuses."""

import io
import sys
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from typing import Any

import click

from explorer import __version__, api
from explorer.cli import terminal
from explorer.cli.desktop import register
from explorer.core import text
from explorer.core.errors import CheckpointError, CutShort
from explorer.core.urls import without_credentials

FOUND = 1
ERROR = 2


def _pairs(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    try:
        return text.pairs(given, option.name or "")
    except ValueError as malformed:
        raise click.BadParameter(
            f"{terminal.safe(str(malformed))} is not of the form {option.metavar}."
        ) from None


def _pair_option(name: str, metavar: str, help: str) -> Callable[[Any], Any]:
    return click.option(name, metavar=metavar, multiple=True, callback=_pairs, help=help)


_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
_with = click.option(
    "--with",
    "with_",
    metavar="FILE",
    multiple=True,
    help="The other half, when model and optimizer are in separate files.",
)
_cluster = click.option(
    "--cluster", metavar="ADDRESS", help="Run the scan on the Dask cluster at this address."
)
_salvage = click.option(
    "--salvage",
    is_flag=True,
    default=None,
    help="Of a damaged or partial checkpoint, take what is whole.",
)
_out = click.option("-o", "--out", required=True, metavar="OUT", help="Where to write.")
_force = click.option(
    "--force", is_flag=True, help="Replace OUT, and old files that would be loaded with it."
)
_dry_run = click.option("--dry-run", is_flag=True, help="Print the plan and write nothing.")


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="ckpt")
def ckpt() -> None:
    """See, edit and export PyTorch and Paddle checkpoints without running them.

    PATH is a file, a folder with one checkpoint in parts, or a URL. NODE is a path in the tree, such as
    optimizers/0. SEL is a group's number or name, several numbers (0,2-4), or a glob over parameter names
    (backbone.*).
    """


ckpt.add_command(register)


@ckpt.command()
@click.argument("path")
@_json
@click.option("--stats", is_flag=True, help="Add each tensor's min, max, mean, std and NaN and Inf counts.")
@click.option("--zeros", is_flag=True, help="Add how many of each tensor's elements are zero.")
@click.option("--sha256", is_flag=True, help="Add a hash of each tensor's elements.")
@click.option(
    "--layers", is_flag=True, help="Add each parameter's weight norm, momentum norm and update size."
)
@click.option("--explain", is_flag=True, help="Say what each hyperparameter and buffer means.")
@_with
@_salvage
@_cluster
def info(
    path: str, as_json: bool, explain: bool, with_: tuple[str, ...], salvage: bool, **extras: Any
) -> None:
    """List the tensors, optimizers and plain values of a checkpoint."""
    from explorer.cli.listing import print_info

    damage = None
    with terminal.progress_bar("Reading") as progress:
        try:
            checkpoint = api.open(path, with_, salvage=salvage, progress=progress)
        except CutShort as error:
            if error.survivors is None:
                raise
            checkpoint, damage = error.survivors, error
        found = api.info(checkpoint, progress=progress, **extras)
    if as_json:
        terminal.print_json(found)
    else:
        print_info(checkpoint, found, explain)
    if damage:
        raise damage


@ckpt.command()
@click.argument("path")
@_json
@_with
@_cluster
def check(path: str, as_json: bool, **arguments: Any) -> None:
    """Look for NaN and Inf, damage, and state that does not fit. Exits 1 on errors."""
    from explorer.cli.findings import print_check

    with terminal.progress_bar("Checking") as progress:
        found = api.check(path, progress=progress, **arguments)
    (terminal.print_json if as_json else print_check)(found)
    sys.exit(0 if found["healthy"] else FOUND)


@ckpt.command()
@click.argument("a")
@click.argument("b")
@_json
@click.option("--atol", metavar="X", default="0", help="Changes up to this size count as none.")
@click.option("--rtol", metavar="X", default="0", help="So do changes up to this share of A's value.")
@click.option("--pick-a", metavar="NODE", help="Compare only this part of A.")
@click.option("--pick-b", metavar="NODE", help="Compare only this part of B.")
@click.option("--html", metavar="FILE", help="Also save a report with charts.")
@click.option("--force", is_flag=True, help="Replace the report if it exists.")
@_salvage
@_cluster
def diff(a: str, b: str, as_json: bool, **arguments: Any) -> None:
    """Compare two checkpoints, element by element. Exits 1 if they differ."""
    from explorer.cli.findings import print_diff

    with terminal.progress_bar("Comparing") as progress:
        found = api.diff(a, b, progress=progress, **arguments)
    (terminal.print_json if as_json else print_diff)(found)
    sys.exit(0 if found["same"] else FOUND)


@ckpt.command()
@click.argument("folder")
@_json
@click.option("--drift", is_flag=True, help="Add how far each layer has moved since the first checkpoint.")
@_cluster
def history(folder: str, as_json: bool, **arguments: Any) -> None:
    """List a run's checkpoints by step, and say which to resume from."""
    from explorer.cli.findings import print_history

    with terminal.progress_bar("Checking") as progress:
        found = api.history(folder, progress=progress, **arguments)
    (terminal.print_json if as_json else print_history)(found)


@ckpt.command()
@click.argument("path")
@_out
@click.option("--peak-lr", metavar="X", help="Scale the whole schedule, as if the script had given this lr.")
@click.option("--lr-now", metavar="X", help="Scale the whole schedule, so that the base lr is this now.")
@click.option(
    "--base-lr", metavar="X", help="As --lr-now, but asks if that would raise a peak that lies ahead."
)
@click.option("--base-decay", metavar="X", help="Move every group's weight decay, keeping the multipliers.")
@_pair_option(
    "--lr-mult", "SEL=K", "Set lr to K times the base lr. A glob that covers part of a group splits it."
)
@_pair_option("--decay-mult", "SEL=K", "Set weight decay to K times the base decay.")
@_pair_option(
    "--set", "[SEL:]KEY=VALUE", "Set a hyperparameter, a scheduler setting, or the plain value at a NODE."
)
@click.option("--reset-momentum", metavar="SEL", multiple=True, help="Make these parameters start afresh.")
@click.option("--split", metavar="GLOB", multiple=True, help="Move these parameters to a group of their own.")
@click.option("--merge", metavar="SEL", multiple=True, help="Merge groups into the first of them.")
@click.option(
    "--add-group", metavar="GLOB", multiple=True, help="Add a group for weights that are not being trained."
)
@click.option("--drop-group", metavar="SEL", multiple=True, help="Take parameters out of the optimizer.")
@click.option("--one-group-each", is_flag=True, help="Give each parameter a group, as a paramwise_cfg does.")
@click.option("--add-initial-lr", is_flag=True, help="Add initial_lr to groups that lack it.")
@click.option("--optimizer", metavar="NODE", help="Which optimizer, where there are several.")
@click.option(
    "--scheduler",
    metavar="NODE",
    multiple=True,
    help="Which scheduler drives it, or none, where the file does not say.",
)
@_with
@_force
@_dry_run
@_json
def edit(path: str, out: str, as_json: bool, **arguments: Any) -> None:
    """Change learning rates and other settings so that resumed training obeys."""
    from explorer.cli.plans import Printer

    printer = Printer(as_json, arguments["dry_run"])
    with terminal.progress_bar("Saving") as progress:
        report = api.edit(path, out, on_plan=printer.plan, progress=progress, **arguments)
    printer.report(report)
    printer.finish()


@ckpt.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@_out
@click.option(
    "--to",
    metavar="FORMAT",
    help="torch, paddle, safetensors, npz, npy or csv. By default OUT's extension says.",
)
@click.option("--weights-only", is_flag=True, default=None, help="Write the bare state_dict.")
@click.option("--pick", metavar="NODE", help="Export this part of the tree.")
@click.option(
    "--strip-prefix/--keep-prefix", default=None, help="Remove or keep module. and _orig_mod. wrappers."
)
@click.option("--drop", metavar="GLOB", multiple=True, help="Leave out these weights or NODE paths.")
@click.option("--keep", metavar="GLOB", multiple=True, help="Leave out all weights but these.")
@_pair_option("--rename", "OLD=NEW", "Replace the start of weight names.")
@click.option("--dtype", metavar="T", help="Cast floating weights to float32, float16 or bfloat16.")
@click.option("--max-shard-size", metavar="N", help="Shard at this size, such as 5GB, with an index.")
@click.option("--layout", metavar="torch|paddle", help="The weight layout for safetensors and npz.")
@click.option("--from-layout", metavar="torch|paddle", help="The source's layout, where it does not show.")
@click.option(
    "--like", metavar="FILE", help="A checkpoint of the target model, to settle layers and check names."
)
@_pair_option("--layer", "GLOB=KIND", "Say what a layer is: linear, embedding, prelu, as-is, ...")
@_pair_option(
    "--set", "KEY=VALUE", "Supply a hyperparameter that Paddle does not store, or set one as edit does."
)
@click.option("--recipe", metavar="FILE", help="Take the choices from a recipe.")
@click.option("--save-recipe", metavar="FILE", help="Save the choices as a recipe.")
@click.option(
    "--verify", is_flag=True, help="Compare every value, and have the real framework load the output."
)
@click.option("--python", metavar="EXE", help="The Python that has the framework, for --verify.")
@_salvage
@_with
@_force
@_dry_run
@_json
def export(paths: tuple[str, ...], out: str, as_json: bool, **arguments: Any) -> None:
    """Write a checkpoint for the CPU: whole, as clean weights, or converted.

    For several PATHs, OUT is a folder or a name with {stem} in it.
    """
    from explorer.cli.plans import Printer

    printer = Printer(as_json, arguments["dry_run"], many=len(paths) > 1 or "{stem}" in out)
    arguments = {name: value for name, value in arguments.items() if value not in ((), {})}
    with terminal.progress_bar("Exporting") as progress:
        if printer.many:
            for source, outcome in api.export_many(
                paths, out, on_plan=printer.plan, progress=progress, **arguments
            ):
                if isinstance(outcome, CheckpointError):
                    printer.failure(source, outcome)
                else:
                    printer.report(outcome)
        else:
            printer.report(api.export(paths[0], out, on_plan=printer.plan, progress=progress, **arguments))
    printer.finish()
    if printer.failed:
        sys.exit(ERROR)


def run(arguments: list[str] | None = None) -> int:
    """A command runs to its end, whatever becomes of its streams."""
    out, err = terminal.Stream(sys.stdout), terminal.Stream(sys.stderr)
    with redirect_stdout(out), redirect_stderr(err):
        status = _run(arguments)
        out.flush()
        if out.failure is None:
            return status
        terminal.error(
            f"The result could not be printed: {out.failure.strerror}. The command itself ran to its end, "
            f"with status {status}, and any files that it wrote are whole."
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
        terminal.error("Cancelled.")
        return ERROR
    return 0
