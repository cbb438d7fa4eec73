"""A checkpoint from its opening to its closing. Loads, edits, undo and redo queue through it."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any, NamedTuple, Protocol

from explorer.core.checkpoint import Checkpoint
from explorer.core.paths import Location
from explorer.core.progress import Progress
from explorer.documents import states
from explorer.documents.loading import EarlyLoad
from explorer.documents.states import DocumentState, Edits
from explorer.edits.edited import Edited

Transition = Callable[[DocumentState], DocumentState]
Failed = Callable[[BaseException], Any]


class Runner(Protocol):
    def __call__(
        self,
        work: Callable[[], DocumentState],
        progress: Progress,
        then: Callable[[Future[DocumentState]], None],
        after: Future[Any] | None = None,
    ) -> None:
        """Runs `work` on another thread once `after` is done, and calls `then` on the owner's thread."""


class _QueuedRequest(NamedTuple):
    # None for the first load, which has no state to start from.
    transition: Transition | None
    failed: Failed
    progress: Progress
    is_edit: bool = False


class _WaitingCommand(NamedTuple):
    then: Callable[[], Any]
    otherwise: Callable[[], Any]


class Document:
    """It has one owner, which opens and closes it. Only the owner's thread calls it, and is called back.

    Requests run one at a time, in order. One that fails changes nothing.
    """

    def __init__(self, path: Location, run: Runner, changed: Callable[[], Any]) -> None:
        """`changed` is called whenever a request joins the queue or leaves it."""
        self._first_path = path
        self._run = run
        self._changed = changed
        self._state: DocumentState | None = None
        # The first is running.
        self._requests: deque[_QueuedRequest] = deque()
        self._waiting: deque[_WaitingCommand] = deque()
        # Goes up whenever the tree is another one.
        self.revision = 0

    @property
    def is_open(self) -> bool:
        """True from the end of the first load until `close`."""
        return self._state is not None

    @property
    def state(self) -> DocumentState:
        assert self._state is not None
        return self._state

    @property
    def path(self) -> Location:
        """After a save, this is the saved file."""
        return self.state.loaded.path if self.is_open else self._first_path

    @property
    def edited(self) -> Edited:
        return self.state.edited

    @property
    def checkpoint(self) -> Checkpoint:
        return self.edited.checkpoint

    @property
    def modified(self) -> bool:
        return self.is_open and self.state.modified

    @property
    def editing(self) -> bool:
        """Whether an edit, an undo or a redo has yet to take effect."""
        return any(request.is_edit for request in self._requests)

    @property
    def progress(self) -> Progress | None:
        """That of the running request."""
        return self._requests[0].progress if self._requests else None

    def open(self, failed: Failed, early: EarlyLoad | None = None) -> None:
        """Starts the first load, in place of any earlier try. If `early` has ended, it opens at once."""
        self.cancel()
        if early and early.succeeded:
            self._state = states.opened(self.path, early)
        else:
            request = _QueuedRequest(None, failed, early.progress if early else Progress())
            self._requests.append(request)
            work = partial(states.opened, self.path, early)
            self._run(work, request.progress, partial(self._finish, request), early.future if early else None)
        self._changed()

    def close(self) -> None:
        """Lets go of everything. A file closes with its last holder, so a running export can finish."""
        for request in self._requests:
            request.progress.cancel()
        self._requests.clear()
        self._waiting.clear()
        self._state = None

    def apply(self, edits: Edits, failed: Failed, seen: Edited | None = None) -> None:
        """As one step that can be undone. It is refused if the groups differ from those in `seen`."""
        self._request(partial(states.applied, edits, seen), failed, is_edit=True)

    def undo(self, failed: Failed) -> None:
        self._request(states.undone, failed, is_edit=True)

    def redo(self, failed: Failed) -> None:
        self._request(states.redone, failed, is_edit=True)

    def reload(self, failed: Failed) -> None:
        """Applies the edits to the file as it is on disk."""
        already_waiting = len(self._requests) > 1 and self._requests[-1].transition is states.reloaded
        if not already_waiting:
            self._request(states.reloaded, failed)

    def reopen(self, failed: Failed, attached_paths: tuple[Location, ...] = ()) -> None:
        """Discards the edits that were made before this call. Without new paths, the attached files stay."""
        self._request(partial(states.reopened, attached_paths), failed)

    def mark_saved(self, saved: DocumentState, failed: Failed) -> None:
        self._request(partial(states.marked_saved, saved), failed)

    def continue_with(
        self, saved: DocumentState, path: Location, attached_paths: tuple[Location, ...], failed: Failed
    ) -> None:
        """Opens the file that `saved` was written to, unless a part of `saved` has been undone since."""
        self._request(partial(states.continued, saved, path, attached_paths), failed)

    def when_settled(self, then: Callable[[], Any], otherwise: Callable[[], Any]) -> None:
        """Calls `then` once no request is left, or `otherwise` if one fails or is cancelled before that."""
        if self._requests:
            self._waiting.append(_WaitingCommand(then, otherwise))
        else:
            then()

    def cancel(self) -> None:
        """Gives up the running request, without waiting for its worker."""
        if self._requests:
            self._requests[0].progress.cancel()
            self._advance(succeeded=False)

    def _request(self, transition: Transition, failed: Failed, is_edit: bool = False) -> None:
        assert self.is_open
        self._requests.append(_QueuedRequest(transition, failed, Progress(), is_edit))
        if len(self._requests) == 1:
            self._start_next()
        self._changed()

    def _start_next(self) -> None:
        request = self._requests[0]
        assert request.transition is not None
        self._run(partial(request.transition, self.state), request.progress, partial(self._finish, request))

    def _finish(self, request: _QueuedRequest, future: Future[DocumentState]) -> None:
        was_given_up = self.progress is not request.progress
        if was_given_up:
            return
        error = future.exception()
        if error is None:
            self._move_to(future.result())
            self._advance(succeeded=True)
        else:
            self._advance(succeeded=False)
            request.failed(error)

    def _move_to(self, state: DocumentState) -> None:
        if self.is_open and state.edited is not self.edited:
            self.revision += 1
        self._state = state

    def _advance(self, succeeded: bool) -> None:
        self._requests.popleft()
        if self._requests:
            self._start_next()
        self._changed()
        while self._waiting and not succeeded:
            self._waiting.popleft().otherwise()
        # A command may make a new request, and then the rest wait for that too.
        while self._waiting and not self._requests:
            self._waiting.popleft().then()
