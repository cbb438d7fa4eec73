"""`ckpt register`."""

import click

from explorer.cli import terminal
from explorer.core.messages import tr
from explorer.desktop import registration


@click.command(help=tr("Make a double-click open checkpoints in the window, for this user."))
@click.option("--undo", is_flag=True, help=tr("Remove the registration."))
def register(undo: bool) -> None:
    terminal.say(registration.unregister() if undo else registration.register())
