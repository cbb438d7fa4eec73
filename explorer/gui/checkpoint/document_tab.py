"""A tab as the owner of a document: it sends the user's work there, and tells how that went."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QDialog, QMenu, QWidget
from shiboken6 import isValid

from explorer.core import text
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import ChoiceNeeded, SourceChanged, WouldNotHold
from explorer.core.messages import sentences, tr
from explorer.core.paths import Location
from explorer.core.remedies import Remedy
from explorer.documents.comparison import ComparisonInput
from explorer.documents.document import Document
from explorer.documents.loading import EarlyLoad
from explorer.documents.states import DocumentState, Edits, EditsDoNotFit, with_scheduler
from explorer.edits.edited import Edited
from explorer.gui.saving.importing import when_exports_are_imported
from explorer.gui.saving.jobs import JobsPanel
from explorer.gui.tab import Tab
from explorer.gui.tasks import background, memory
from explorer.gui.tasks.background import as_checkpoint_error
from explorer.gui.widgets import controls, dialogs, fields, labels, layouts
from explorer.gui.widgets.banner import Banner
from explorer.gui.widgets.cards import Card, Statement
from explorer.gui.widgets.running import RunningBar

if TYPE_CHECKING:
    from explorer.edits.draft import Edit

# Makes buttons for those remedies in a message that it can apply.
Remedies = Callable[[str], list[QWidget]]

_RETRY_MILLISECONDS = 50


class NotDone(NamedTuple):
    """How to say that a command was not carried out."""

    plainly: str
    after_failed_change: str


NOT_SAVED = NotDone(tr("Nothing was saved."), tr("Nothing was saved, as the last change did not go through."))
NOT_EXPORTED = NotDone(
    tr("Nothing was exported."), tr("Nothing was exported, as the last change did not go through.")
)
NOT_COMPARED = NotDone(
    tr("Nothing was compared."), tr("Nothing was compared, as the last change did not go through.")
)


class DocumentTab(Tab):
    """Shows its document's newest state whenever that would not disturb the user. A subclass draws it."""

    def __init__(self, path: Location, jobs: JobsPanel) -> None:
        super().__init__()
        self.name = path.name
        self.description = str(path)
        self.jobs = jobs
        self.document = Document(path, partial(background.run, self), self._follow_document)
        # The state in view, which may lag behind the document's.
        self._shown: DocumentState | None = None
        # What is so of the file, what went wrong, and a command that was not carried out because of that.
        self.banner = Banner()
        self.problem = Banner()
        self.not_done = Banner()
        opening = tr("Opening {name}", name=text.printable(path.name))
        self.opening = RunningBar(self.document, opening, self.reload)
        self._unopened = Statement()
        # In place of the pages, until there is something to show.
        self.waiting = Card("", None, layouts.row(None, (self.opening, 3), None), self._unopened, None)
        self.working = RunningBar(self.document, tr("Working"))
        self._retry = QTimer(self, singleShot=True)
        self._retry.timeout.connect(self._catch_up)

    def _show(self, state: DocumentState, earlier: DocumentState | None) -> None:
        """`earlier` is the state in view, and may be the same."""
        raise NotImplementedError

    def _page_in_view(self) -> QWidget:
        raise NotImplementedError

    def _remedy_buttons(self, message: str) -> list[QWidget]:
        """For the remedies that apply to the whole checkpoint."""
        raise NotImplementedError

    @property
    def path(self) -> Location:
        return self.document.path

    @property
    def modified(self) -> bool:
        return self.document.modified

    @property
    def editing(self) -> bool:
        """Whether something that was typed or applied has yet to take effect."""
        return self.document.editing or bool(fields.pending_fields(self))

    @property
    def unsaved(self) -> bool:
        return self.modified or self.editing

    @property
    def busy(self) -> bool:
        """Whether what it shows is about to change."""
        will_catch_up = self._retry.isActive() and not self._occupied
        return self.document.is_open and (will_catch_up or self.document.progress is not None)

    @property
    def inputs(self) -> list[Checkpoint | Location]:
        return [self.document.edited.original if self.document.is_open else self.path]

    @property
    def comparison_input(self) -> ComparisonInput:
        """The file that was opened, with its edits."""
        return ComparisonInput.of(self.document) if self.modified else ComparisonInput(self.path)

    # Loading and closing

    def open(self, early: EarlyLoad | None = None) -> None:
        self._unopened.hide()
        self.document.open(self._not_loaded, early)

    def reload(self) -> None:
        if not self.document.is_open:
            self.open()
        elif self._enter_typed(tr("The file was not reloaded.")):
            self.document.reload(self._not_loaded)

    def attach(self, path: Path) -> None:
        attach = partial(self._reopen, (path,))
        if self.unsaved:
            dialogs.ask(self, tr("Attaching a file discards the unsaved edits."), (tr("Attach"), attach))
        else:
            attach()

    def _reopen(self, attached_paths: tuple[Location, ...] = ()) -> None:
        fields.revert_typed(self)
        self.document.reopen(self._not_loaded, attached_paths)

    def _not_loaded(self, error: BaseException) -> None:
        if isinstance(error, EditsDoNotFit):
            retry = controls.button(tr("Reload without them"), self._reopen)
        else:
            retry = controls.button(tr("Try again"), self.reload)
        self.banner.tell(str(as_checkpoint_error(error)), "error", retry)
        self._unopened.tell(tr("{name} did not open", name=text.printable(self.name)))
        self._unopened.show()

    def _offer_reload(self, change: str) -> None:
        message = sentences(change, tr("Reloading keeps your edits.")) if self.unsaved else change
        self.banner.tell(labels.one_line(message), "warning", controls.button(tr("Reload"), self.reload))

    def dispose(self) -> None:
        if self.document.is_open:
            memory.release(self.document.state)
            memory.expect_freed(self.document.edited.original)
        self.document.close()
        super().dispose()

    # Following the document

    def _follow_document(self) -> None:
        if self.document.progress:
            bar = self.working if self.document.is_open else self.opening
            bar.watch()
        if self._shown is None:
            self._catch_up()
        else:
            # In a turn of its own: the request may come from a cell that the new rows would take away.
            self._retry.start(0)
        self.changed.emit()

    @property
    def _occupied(self) -> bool:
        """Whether new pages or rows would take a field, a dialog or a menu from under the user's hands."""
        in_menu = any(menu.isVisible() for menu in self.findChildren(QMenu))
        return in_menu or self.findChild(QDialog) is not None or fields.is_typing(self)

    def _catch_up(self) -> None:
        if not self.document.is_open:
            return
        earlier = self._shown
        if earlier is not None and self._occupied:
            self._retry.start(_RETRY_MILLISECONDS)
            return
        self._shown = self.document.state
        self._show(self._shown, earlier)
        memory.release(earlier)

    # Edits

    def apply(
        self,
        *edits: Edit,
        banner: Banner | None = None,
        seen: Edited | None = None,
        remedies: Remedies | None = None,
    ) -> None:
        """Returns at once. A refusal is shown in `banner`, where the edit was made, with its `remedies`."""
        self.problem.hide()
        self.not_done.hide()
        self.document.apply(edits, partial(self._refused, edits, banner, remedies), seen)

    def _refused(
        self, edits: Edits, banner: Banner | None, remedies: Remedies | None, error: BaseException
    ) -> None:
        def choose_scheduler(answer: Remedy) -> None:
            answered = with_scheduler(edits, str(answer.value))
            self.document.apply(answered, partial(self._refused, answered, banner, remedies))

        fields.revert_entered(self)
        if isinstance(error, ChoiceNeeded) and error.setting == "scheduler":
            answers = [(str(answer.value), partial(choose_scheduler, answer)) for answer in error.answers]
            dialogs.ask(self, error.question, *answers)
        else:
            self.show_error(error, banner, remedies)

    def show_error(
        self, error: BaseException, banner: Banner | None = None, remedies: Remedies | None = None
    ) -> None:
        """In `banner`, unless its page has been turned over, or discarded by a reload."""
        if banner is None or not isValid(banner) or not self._page_in_view().isAncestorOf(banner):
            banner = self.problem
        if isinstance(error, SourceChanged):
            self._offer_reload(tr("{name} has changed since it was opened.", name=self.name))
        elif isinstance(error, WouldNotHold):
            title = tr("This edit would not hold")
            show_code = partial(dialogs.show_text, self, title, error.reason, error.code)
            button = controls.button(tr("Show the code that does it"), show_code)
            banner.tell(sentences(tr("Not applied."), error.reason), "error", button)
        else:
            message = str(as_checkpoint_error(error))
            own = remedies(message) if remedies else []
            banner.tell(message, "error", *own, *self._remedy_buttons(message), banner.dismiss_button())

    def undo(self) -> None:
        if self._enter_typed(tr("Nothing was undone.")):
            self.document.undo(self.show_error)

    def redo(self) -> None:
        if self._enter_typed(tr("Nothing was redone.")):
            self.document.redo(self.show_error)

    # Commands that read the edits

    def after_edits(self, command: Callable[[], Any], words: NotDone) -> None:
        """Runs `command` once all that was typed or applied has taken effect, or says why it was not run."""

        def run() -> None:
            # The command's dialog would hold the pages back.
            self._catch_up()
            command()

        if self._enter_typed(words.plainly):
            self.document.when_settled(run, partial(self._tell_not_done, words.after_failed_change))

    def _enter_typed(self, not_done_sentence: str) -> bool:
        self.not_done.hide()
        if fields.enter_typed(self):
            return True
        advice = tr("Correct the value that you typed, or press Escape in it.")
        self._tell_not_done(sentences(not_done_sentence, advice))
        return False

    def _tell_not_done(self, message: str) -> None:
        self.not_done.tell(message, "error", self.not_done.dismiss_button())

    def save_as(self, then: Callable[[], Any] | None = None) -> None:
        """Once the file is written, the tab goes on with it, or calls `then`."""

        def saved(state: DocumentState, path: Path, attached_paths: tuple[Location, ...]) -> None:
            if not self.document.is_open:
                return
            self.document.mark_saved(state, self.show_error)
            if then is None or self._occupied:
                self.document.continue_with(state, path, attached_paths, self._not_loaded)
            else:
                self.document.when_settled(then, otherwise=lambda: None)

        def save() -> None:
            from explorer.gui.export.actions import save_edits

            save_edits(self, self.document.state, self.jobs, saved, self.show_error)

        when_exports_are_imported(self, partial(self.after_edits, save, NOT_SAVED))
