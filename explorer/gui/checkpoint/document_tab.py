"""A tab as the owner of a document: it sends the user's work there, and tells how that went."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QDialog, QMenu, QTabWidget
from shiboken6 import isValid

from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import CheckpointError, ChoiceNeeded, SourceChanged, WouldNotHold
from explorer.core.paths import Location
from explorer.documents.document import Document
from explorer.documents.loading import Loaded, Loading, load
from explorer.documents.states import Edits, EditsDoNotFit, State
from explorer.edits.apply import Edited
from explorer.edits.draft import ChooseSchedulers, Edit
from explorer.gui.tasks import background, memory
from explorer.gui.tasks.background import Latest, as_checkpoint_error
from explorer.gui.widgets import controls, dialogs, fields
from explorer.gui.widgets.jobs import JobsPanel
from explorer.gui.widgets.running import RunningBar
from explorer.gui.widgets.tab import Side, Tab, expect_freed

_RETRY_MILLISECONDS = 50


class DocumentTab(Tab):
    """Shows its document's newest state whenever that would not disturb the user."""

    path: Location

    def __init__(self, path: Location, jobs: JobsPanel) -> None:
        super().__init__()
        self.path, self.name, self.description, self.jobs = path, path.name, str(path), jobs
        self.document: Document | None = None
        self._shown: State | None = None
        # What is so of the file, what went wrong, and a command that was not carried out because of that.
        self.banner, self.problem, self.not_done = controls.Banner(), controls.Banner(), controls.Banner()
        self.pages = QTabWidget(documentMode=True)
        self._loading = Latest(self, self._not_opened)
        self.opening = RunningBar(self._loading, f"Opening {text.printable(path.name)}", self.reload)
        self._retry = QTimer(self, singleShot=True)
        self._retry.timeout.connect(self._catch_up)

    def _begin(self, loading: Loading | None) -> None:
        if loading:
            self._loading.follow(loading.future, self._opened, loading.progress)
            self.opening.watch()
        else:
            self.reload()

    @property
    def modified(self) -> bool:
        return self.document is not None and self.document.state.modified

    @property
    def editing(self) -> bool:
        """Whether something that was typed or applied has yet to take effect."""
        return self.document is not None and (self.document.editing or bool(fields.pending_fields(self)))

    @property
    def unsaved(self) -> bool:
        return self.modified or self.editing

    @property
    def inputs(self) -> list[Checkpoint | Location]:
        return [self.document.edited.original if self.document else self.path]

    @property
    def side(self) -> Side:
        """For a comparison: the file that was opened, with its edits."""
        return Side.of(self.document) if self.document and self.modified else Side(self.path)

    def reload(self) -> None:
        if self.document is None:
            self._loading.start(partial(load, self.path, ()), self._opened)
            self.opening.watch()
        elif self._enter_typed("The file was not reloaded"):
            self.document.reload(self._not_reloaded)

    def _reopen(self, attached: tuple[Location, ...] | None = None) -> None:
        assert self.document is not None
        fields.revert_typed(self)
        self.document.reopen(self._not_reloaded, attached)

    def attach(self, path: Path) -> None:
        question = "Attaching a file discards the unsaved edits."
        if not self.unsaved or dialogs.ask(self, question, ["Attach"]) is not None:
            self._reopen((path,))

    def _not_opened(self, error: CheckpointError) -> None:
        self.banner.tell(str(error), "error", controls.button("Try again", self.reload))

    def _not_reloaded(self, error: BaseException) -> None:
        if isinstance(error, EditsDoNotFit):
            self.banner.tell(str(error), "error", controls.button("Reload without them", self._reopen))
        else:
            self._not_opened(as_checkpoint_error(error))

    def _opened(self, loaded: Loaded) -> None:
        self.document = Document(loaded, partial(background.run, self), self._follow_document)
        self.working = RunningBar(self.document, "Working")
        self.pages.setCornerWidget(self.working)
        self._catch_up()

    def dispose(self) -> None:
        if self.document:
            memory.release(self.document.state)
            expect_freed(self.document.edited.original)
            self.document.close()
            self.document = None
        self._loading.cancel()
        super().dispose()

    def _follow_document(self) -> None:
        assert self.document is not None
        if self.document.progress:
            self.working.watch()
        # In a turn of its own: the request may come from a cell that the new rows would take away.
        self._retry.start(0)
        self.changed.emit()

    @property
    def _occupied(self) -> bool:
        """Whether new pages or rows would take a field, a dialog or a menu from under the user's hands."""
        in_menu = any(menu.isVisible() for menu in self.findChildren(QMenu))
        return in_menu or self.findChild(QDialog) is not None or fields.is_typing(self)

    def _catch_up(self) -> None:
        if self.document is None:
            return
        if self._shown is not None and self._occupied:
            self._retry.start(_RETRY_MILLISECONDS)
            return
        earlier, self._shown = self._shown, self.document.state
        self._show(self._shown, earlier)
        memory.release(earlier)

    def _show(self, state: State, earlier: State | None) -> None:
        """`earlier` is the state in view, and may be the same."""
        raise NotImplementedError

    def _offer_reload(self, change: str) -> None:
        message = text.printable(f"{change} Reloading keeps your edits." if self.unsaved else change)
        self.banner.tell(message, "warning", controls.button("Reload", self.reload))

    def show_error(self, error: BaseException, banner: controls.Banner | None = None) -> None:
        """In `banner`, if its page is still in view."""
        if banner is None or not isValid(banner) or not self.pages.currentWidget().isAncestorOf(banner):
            banner = self.problem
        if isinstance(error, SourceChanged):
            self._offer_reload(f"{self.name} has changed since it was opened.")
        elif isinstance(error, WouldNotHold):
            show = partial(dialogs.show_text, self, "This edit would not hold", error.reason, error.code)
            banner.tell(
                f"Not applied. {error.reason}", "error", controls.button("Show the code that does it", show)
            )
        else:
            banner.tell(str(as_checkpoint_error(error)), "error", controls.button("Dismiss", banner.hide))

    def apply(self, *edits: Edit, banner: controls.Banner | None = None, seen: Edited | None = None) -> None:
        """Returns at once. A refusal is shown in `banner`, where the edit was made."""
        assert self.document is not None
        self.problem.hide()
        self.not_done.hide()
        self.document.apply(edits, partial(self._refused, edits, banner), seen)

    def _refused(self, edits: Edits, banner: controls.Banner | None, error: BaseException) -> None:
        for field in self.findChildren(fields.Field):
            if not field.pending:
                field.revert()
        if not isinstance(error, ChoiceNeeded) or error.setting != "scheduler":
            self.show_error(error, banner)
            return
        paths = [str(answer.value) for answer in error.answers]
        answer = dialogs.ask(self, error.question, paths)
        if answer is not None and self.document:
            answered = (ChooseSchedulers((paths[answer],), getattr(edits[0], "optimizer", None)), *edits)
            self.document.apply(answered, partial(self._refused, answered, banner))

    def undo(self) -> None:
        if self.document and self._enter_typed("Nothing was undone"):
            self.document.undo(self.show_error)

    def redo(self) -> None:
        if self.document and self._enter_typed("Nothing was redone"):
            self.document.redo(self.show_error)

    def _enter_typed(self, outcome: str) -> bool:
        self.not_done.hide()
        entered = fields.enter_typed(self)
        if not entered:
            self._tell_not_done(f"{outcome}. Correct the value that you typed, or press Escape in it.")
        return entered

    def _tell_not_done(self, message: str) -> None:
        self.not_done.tell(message, "error", controls.button("Dismiss", self.not_done.hide))

    def after_edits(self, command: Callable[[], Any], outcome: str) -> None:
        """Runs `command` once all that was typed or applied has taken effect. If not, it says `outcome`."""

        def run() -> None:
            # The command's dialog would hold the pages back.
            self._catch_up()
            command()

        if self.document and self._enter_typed(outcome):
            self.document.when_settled(
                run, lambda: self._tell_not_done(f"{outcome}, as the last change did not go through.")
            )

    def save_as(self, then: Callable[[], Any] | None = None) -> None:
        """Once the file is written, the tab goes on with it, or calls `then`."""
        from explorer.gui.export.actions import save_edits

        def saved(state: State, path: Path, attached: tuple[Location, ...]) -> None:
            if self.document is None:
                return
            self.document.mark_saved(state, self.show_error)
            if then is None or self._occupied:
                self.document.continue_with(state, path, attached, self._not_reloaded)
            else:
                self.document.when_settled(then, lambda: None)

        def save() -> None:
            assert self.document is not None
            save_edits(self, self.document.state, self.jobs, saved, self.show_error)

        self.after_edits(save, "Nothing was saved")
