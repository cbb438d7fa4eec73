"""Configs, training arguments and metadata as read-only branches of the window's tree."""

import math
from typing import Any

from explorer.core.tree import join, named_children
from explorer.documents.entries import Entry
from explorer.formats.values import describe
from explorer.training.run.settings import Settings

# A list of up to this many plain values is shown on one row.
_SHORT_LIST = 12


class SettingEntry(Entry):
    __slots__ = ("settings",)

    def __init__(self, name: str, path: str, value: Any, settings: Settings) -> None:
        super().__init__(name, path, value)
        # Those that it is one of.
        self.settings = settings

    @property
    def is_file(self) -> bool:
        return self.path == self.settings.name

    def as_text(self, limit: float = math.inf) -> str:
        """It stops soon after `limit` letters, as a whole file of tags would stall the window."""
        import json

        if self.settings.problem:
            return ""
        if type(self.value) is str:
            return self.value
        pieces, length = [], 0
        for piece in json.JSONEncoder(indent=2, ensure_ascii=False).iterencode(self.value):
            pieces.append(piece)
            if (length := length + len(piece)) > limit:
                return "".join(pieces) + "…"
        return "".join(pieces)

    @property
    def detail(self) -> str:
        return self.settings.problem or super().detail

    @property
    def searched(self) -> str:
        """With its value, so that "cosine" finds the schedule."""
        return self.path if self.children else f"{self.path} {describe(self.value, 1)}"


def settings_rows(files: list[Settings]) -> list[Entry]:
    return [_row(one.name, one.name, one.values, one) for one in files]


def _row(name: str, path: str, value: Any, settings: Settings) -> SettingEntry:
    row = SettingEntry(name, path, value, settings)
    if type(value) is dict or (type(value) is list and not _fits_one_row(value)):
        row.children = [_row(key, join(path, key), item, settings) for key, item in named_children(value)]
    return row


def _fits_one_row(items: list[Any]) -> bool:
    return len(items) <= _SHORT_LIST and not any(type(item) in (dict, list) for item in items)
