"""What can be done with the tree's selected rows: copying, saving, comparing, dropping and renaming."""

import re
from collections.abc import Callable
from functools import partial
from glob import escape
from typing import NamedTuple

from PySide6.QtWidgets import QMenu, QWidget

from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.messages import tr
from explorer.core.tree import is_within
from explorer.documents.blocks import ANY_NUMBER, Repeated
from explorer.documents.entries import Entry
from explorer.documents.settings_rows import SettingEntry
from explorer.edits.draft import Edit
from explorer.edits.renaming import Rename
from explorer.edits.shaping import Drop, Keep, Pick
from explorer.formats.values import describe
from explorer.gui.checkpoint.tree.rename import ask_new_prefix
from explorer.gui.widgets import controls
from explorer.training.weights.discovery import state_dicts


class MenuHandlers(NamedTuple):
    """What the menu calls for the work that it cannot do itself."""

    edit: Callable[[Edit], object]
    save_tensor: Callable[[str], object]
    compare: Callable[[str, str], object]


class RowActions:
    """An action that takes one entry takes the first."""

    def __init__(
        self, owner: QWidget, checkpoint: Checkpoint, entries: list[Entry], handlers: MenuHandlers
    ) -> None:
        self._owner = owner
        self._checkpoint = checkpoint
        self._entries = [entry for entry in entries if not entry.dropped] or entries
        self._handlers = handlers
        self._first = first = self._entries[0]
        self._models = state_dicts(checkpoint)
        holders = (one for one in self._models if is_within(first.path, one.path) and first.path != one.path)
        self._model = None if isinstance(first, SettingEntry) else next(holders, None)

    @property
    def why_fixed(self) -> str:
        """Empty if the rows can be dropped."""
        if any(isinstance(entry, SettingEntry) for entry in self._entries):
            return tr("Settings are read-only")
        return tr("Dropped already. Undo brings it back") if self._first.dropped else ""

    @property
    def are_weights(self) -> bool:
        """Only those can be renamed."""
        return not self.why_fixed and self._model is not None and not self._model.is_module

    def drop(self) -> None:
        self._handlers.edit(Drop(self._globs()))

    def rename(self) -> None:
        prefix = self._key() + "." if self._first.path.endswith(".") else self._key()
        if isinstance(self._first, Repeated):
            prefix = prefix.partition(ANY_NUMBER)[0]
        edit = self._handlers.edit
        ask_new_prefix(self._owner, prefix, self._models, lambda old, new: edit(Rename(((old, new),))))

    def menu(self) -> QMenu:
        menu, first, handlers = controls.popup_menu(self._owner), self._first, self._handlers
        self._add_copying(menu)
        menu.addSeparator()
        if self.why_fixed:
            menu.addAction(self.why_fixed).setEnabled(False)
            return menu
        if first.tensor:
            save = partial(handlers.save_tensor, _path(first))
            controls.action(menu, tr("Save tensor as .npy or CSV…"), save)
        self._add_comparing(menu)
        # TRANSLATORS: removes the selected keys from the checkpoint.
        controls.action(menu, tr("Drop"), self.drop)
        if self.are_weights:
            controls.action(menu, tr("Keep only these weights"), lambda: handlers.edit(Keep(self._globs())))
            controls.action(menu, tr("Rename prefix…"), self.rename)
        if len(self._entries) == 1 and first.value is not None and not first.tensor and first.tensors:
            pick = partial(handlers.edit, Pick(first.path))
            controls.action(menu, tr("Pick as the whole checkpoint"), pick)
        return menu

    def _key(self) -> str:
        if self._model is None:
            return self._first.name
        return _path(self._first).removeprefix(self._model.path + "/" if self._model.path else "")

    def _globs(self) -> tuple[str, ...]:
        return tuple(glob for entry in self._entries for glob in _globs_of(entry))

    def _add_copying(self, menu: QMenu) -> None:
        def offer(title: str, copied: str) -> None:
            controls.action(menu, title, partial(controls.copy, copied))

        first = self._first
        offer(tr("Copy key"), self._key())
        offer(tr("Copy path"), "\n".join(map(_path, self._entries)))
        if first.tensor:
            offer(tr("Copy shape"), str(list(first.tensor.shape)))
            offer(tr("Copy Python line"), _python_line(self._checkpoint, _path(first)))
        elif isinstance(first, SettingEntry):
            controls.action(menu, tr("Copy value"), lambda: controls.copy(first.as_text()))
        elif not first.is_module and not first.nbytes:
            offer(tr("Copy value"), first.value if type(first.value) is str else describe(first.value, 4))

    def _add_comparing(self, menu: QMenu) -> None:
        path, model_paths = _path(self._first), [model.path for model in self._models]
        if path not in model_paths:
            return
        for other in model_paths:
            if other != path:
                title = tr("Compare with {model}", model=controls.literal(text.printable(other)))
                controls.action(menu, title, partial(self._handlers.compare, path, other))


def _path(entry: Entry) -> str:
    return entry.path.removesuffix(".")


def _python_line(checkpoint: Checkpoint, path: str) -> str:
    part, _, inner = path.partition("/")
    # A part of a folder may be gathered from several files, and then has no name that opens.
    if part in checkpoint.parts and not checkpoint.folder:
        checkpoint, path = checkpoint.parts[part], inner
    # Not translated: it is code.
    return f"import explorer; tensor = explorer.open({str(checkpoint.path)!r})[{path!r}].numpy()"


def _globs_of(entry: Entry) -> list[str]:
    ending = "*" if entry.path.endswith(".") else ""
    if not isinstance(entry, Repeated):
        return [f"/{escape(entry.path)}{ending}"]
    # A star would match more than numbers, and a glob for each block would take a search for each.
    pieces = entry.path.split(ANY_NUMBER)
    numbers_in = re.compile(r"(\d+)".join(map(re.escape, pieces)))
    found = (numbers_in.fullmatch(member.path) for member in entry.members if not member.dropped)
    lengths = sorted({tuple(map(len, numbers.groups())) for numbers in found if numbers})
    return [
        "/"
        + "".join(escape(piece) + "[0-9]" * digits for piece, digits in zip(pieces, (*one, 0), strict=True))
        + ending
        for one in lengths
    ]
