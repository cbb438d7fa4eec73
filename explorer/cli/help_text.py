"""Lays out --help for a terminal, in which a Chinese character takes two cells. click counts one."""

from collections.abc import Iterable

import click

from explorer.cli.terminal import cell_count

# Stands for a wide character's second cell, until the lines are broken.
_FILLER = "\0"


class WideHelpFormatter(click.HelpFormatter):
    def write_text(self, text: str) -> None:
        super().write_text(_filled(text))

    def write_dl(self, rows: Iterable[tuple[str, str]], col_max: int = 30, col_spacing: int = 2) -> None:
        super().write_dl([(term, _filled(meaning)) for term, meaning in rows], col_max, col_spacing)

    def getvalue(self) -> str:
        return super().getvalue().replace(_FILLER, "")


def _filled(text: str) -> str:
    return "".join(_FILLER * (cell_count(letter) - 1) + letter for letter in text)
