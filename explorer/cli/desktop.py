"""`ckpt register`."""

import click

from explorer.cli import terminal


@click.command()
@click.option("--undo", is_flag=True, help="Remove the registration.")
def register(undo: bool) -> None:
    """Make a double-click open checkpoints in the window, for this user."""
    from explorer.desktop import registration

    terminal.say(registration.unregister() if undo else registration.register())
