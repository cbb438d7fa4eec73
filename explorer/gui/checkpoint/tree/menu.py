"""The tree's context menu: copying, saving, comparing, and edits of the checkpoint's shape."""

from collections.abc import Callable
from functools import partial
from glob import escape
from typing import NamedTuple

from PySide6.QtWidgets import QMenu, QWidget

from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.messages import tr
from explorer.core.tree import is_within
from explorer.documents.outline import Entry
from explorer.documents.rows import descendants
from explorer.documents.settings_rows import SettingEntry
from explorer.edits.draft import Edit
from explorer.edits.renaming import Rename
from explorer.edits.shaping import Drop, Keep, Pick
from explorer.formats.values import describe
from explorer.gui.checkpoint.tree.rename import ask_new_prefix
from explorer.gui.widgets import controls
from explorer.training.weights.discovery import state_dicts
from explorer.training.weights.state_dict import StateDict


class MenuHandlers(NamedTuple):
    """What the menu calls for the work that it cannot do itself."""

    edit: Callable[[Edit], object]
    save_tensor: Callable[[str], object]
    compare: Callable[[str, str], object]


def tree_menu(owner: QWidget, checkpoint: Checkpoint, entries: list[Entry], handlers: MenuHandlers) -> QMenu:
    """An action that takes one entry takes the first."""
    menu, first = controls.popup_menu(owner), entries[0]
    models = state_dicts(checkpoint)
    model = next((one for one in models if is_within(first.path, one.path) and first.path != one.path), None)
    key = _key_in(None if isinstance(first, SettingEntry) else model, first)
    _add_copying(menu, checkpoint, entries, key)
    menu.addSeparator()
    if any(isinstance(entry, SettingEntry) for entry in entries):
        menu.addAction(tr("Settings are read-only")).setEnabled(False)
        return menu
    if first.tensor:
        controls.action(menu, tr("Save tensor as .npy or CSV…"), partial(handlers.save_tensor, _path(first)))
    _add_comparing(menu, _path(first), [one.path for one in models], handlers)
    _add_edits(menu, entries, model, handlers)
    if model and not model.is_module:
        prefix = key + "." if first.is_module else key
        controls.action(menu, tr("Rename prefix…"), partial(_rename, owner, prefix, models, handlers))
    if len(entries) == 1:
        _add_picking(menu, first, handlers)
    return menu


def _path(entry: Entry) -> str:
    return entry.path.removesuffix(".")


def _key_in(model: StateDict | None, entry: Entry) -> str:
    if model is None:
        return entry.name
    return _path(entry).removeprefix(model.path + "/") if model.path else _path(entry)


def _add_copying(menu: QMenu, checkpoint: Checkpoint, entries: list[Entry], key: str) -> None:
    def offer(title: str, copied: str) -> None:
        controls.action(menu, title, partial(controls.copy, copied))

    first = entries[0]
    offer(tr("Copy key"), key)
    offer(tr("Copy path"), "\n".join(map(_path, entries)))
    if first.tensor:
        offer(tr("Copy shape"), str(list(first.tensor.shape)))
        offer(tr("Copy Python line"), _python_line(checkpoint, _path(first)))
    elif isinstance(first, SettingEntry):
        controls.action(menu, tr("Copy value"), lambda: controls.copy(first.as_text()))
    elif not first.is_module and not first.nbytes:
        offer(tr("Copy value"), first.value if type(first.value) is str else describe(first.value, 4))


def _python_line(checkpoint: Checkpoint, path: str) -> str:
    part, _, inner = path.partition("/")
    # A part of a folder may be gathered from several files, and then has no name that opens.
    if part in checkpoint.parts and not checkpoint.folder:
        checkpoint, path = checkpoint.parts[part], inner
    # Not translated: it is code.
    return f"import explorer; tensor = explorer.open({str(checkpoint.path)!r})[{path!r}].numpy()"


def _add_comparing(menu: QMenu, path: str, model_paths: list[str], handlers: MenuHandlers) -> None:
    if path not in model_paths:
        return
    for other in model_paths:
        if other != path:
            title = tr("Compare with {model}", model=controls.literal(text.printable(other)))
            controls.action(menu, title, partial(handlers.compare, path, other))


def _add_edits(menu: QMenu, entries: list[Entry], model: StateDict | None, handlers: MenuHandlers) -> None:
    globs = tuple(map(_glob, entries))
    # TRANSLATORS: removes the selected keys from the checkpoint.
    controls.action(menu, tr("Drop"), partial(handlers.edit, Drop(globs)))
    if model and not model.is_module:
        controls.action(menu, tr("Keep only these weights"), partial(handlers.edit, Keep(globs)))


def _glob(entry: Entry) -> str:
    exact = "/" + escape(entry.path)
    return exact + "*" if entry.is_module else exact


def _add_picking(menu: QMenu, entry: Entry, handlers: MenuHandlers) -> None:
    if not entry.is_module and not entry.tensor and any(one.tensor for one in descendants([entry])):
        controls.action(menu, tr("Pick as the whole checkpoint"), partial(handlers.edit, Pick(entry.path)))


def _rename(owner: QWidget, prefix: str, models: list[StateDict], handlers: MenuHandlers) -> None:
    ask_new_prefix(owner, prefix, models, lambda old, new: handlers.edit(Rename(((old, new),))))
