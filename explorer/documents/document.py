"""An open checkpoint. Edits, undo, redo and reloads queue through it, one at a time. It uses no Qt."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any, NamedTuple

from explorer.core.checkpoint import Checkpoint
from explorer.core.paths import Location
from explorer.core.progress import Progress
from explorer.documents import states
from explorer.documents.loading import Loaded
from explorer.documents.states import Edits, State
from explorer.edits.apply import Edited

Work = Callable[[State, Progress], State]
Failed = Callable[[BaseException], Any]
# Runs work on another thread, and later hands its future to the callback on the owner's thread.
Run = Callable[[Callable[[Progress], State], Progress, Callable[[Future[State]], None]], None]


class _Request(NamedTuple):
    work: Work
    failed: Failed
    progress: Progress
    is_edit: bool


class _Waiting(NamedTuple):
    then: Callable[[], Any]
    otherwise: Callable[[], Any]


class Document:
    """Only its owner's thread calls it, and is called back. A request that fails changes nothing."""

    def __init__(self, loaded: Loaded, run: Run, changed: Callable[[], Any]) -> None:
        self._state: State | None = State.unedited(loaded)
        self._run, self._changed = run, changed
        # The first is running.
        self._requests: deque[_Request] = deque()
        self._waiting: deque[_Waiting] = deque()
        # Goes up whenever the tree is another one.
        self.revision = 0

    @property
    def closed(self) -> bool:
        return self._state is None

    @property
    def state(self) -> State:
        assert self._state is not None, "the document is closed"
        return self._state

    @property
    def edited(self) -> Edited:
        return self.state.edited

    @property
    def checkpoint(self) -> Checkpoint:
        return self.edited.checkpoint

    @property
    def progress(self) -> Progress | None:
        """That of the running request."""
        return self._requests[0].progress if self._requests else None

    @property
    def editing(self) -> bool:
        """Whether an edit, an undo or a redo has yet to take effect."""
        return any(request.is_edit for request in self._requests)

    def apply(self, edits: Edits, failed: Failed, seen: Edited | None = None) -> None:
        """As one step that can be undone. With `seen`, it is refused if the groups are no longer as there."""
        self._request(partial(states.applied, edits, seen), failed, is_edit=True)

    def undo(self, failed: Failed) -> None:
        self._request(states.undone, failed, is_edit=True)

    def redo(self, failed: Failed) -> None:
        self._request(states.redone, failed, is_edit=True)

    def reload(self, failed: Failed) -> None:
        """Applies the edits to the file as it is now."""
        already_waiting = len(self._requests) > 1 and self._requests[-1].work is states.reloaded
        if not already_waiting:
            self._request(states.reloaded, failed)

    def reopen(self, failed: Failed, attached: tuple[Location, ...] | None = None) -> None:
        """Discards the edits that were made before this call."""
        self._request(partial(states.reopened, attached), failed)

    def mark_saved(self, saved: State, failed: Failed) -> None:
        self._request(partial(states.marked_saved, saved), failed)

    def continue_with(
        self, saved: State, path: Location, attached: tuple[Location, ...], failed: Failed
    ) -> None:
        """Opens the file that `saved` was written to, unless a part of `saved` has been undone since."""
        self._request(partial(states.continued, saved, path, attached), failed)

    def when_settled(self, then: Callable[[], Any], otherwise: Callable[[], Any]) -> None:
        """Calls `then` once no request is left, or `otherwise` if one fails or is cancelled before that."""
        if self._requests:
            self._waiting.append(_Waiting(then, otherwise))
        else:
            then()

    def cancel(self) -> None:
        """Gives up the running request, without waiting for its worker."""
        if self._requests:
            self._requests[0].progress.cancel()
            self._advance(succeeded=False)

    def close(self) -> None:
        """Lets go of everything. A file closes with its last holder, so a running export can finish."""
        for request in self._requests:
            request.progress.cancel()
        self._requests.clear()
        self._waiting.clear()
        self._state = None

    def _request(self, work: Work, failed: Failed, is_edit: bool = False) -> None:
        self._requests.append(_Request(work, failed, Progress(), is_edit))
        if len(self._requests) == 1:
            self._start()
        self._changed()

    def _start(self) -> None:
        request = self._requests[0]
        self._run(partial(request.work, self.state), request.progress, partial(self._finish, request))

    def _finish(self, request: _Request, future: Future[State]) -> None:
        if self.progress is not request.progress:
            return
        if (error := future.exception()) is None:
            self.revision += future.result().edited is not self.edited
            self._state = future.result()
        self._advance(succeeded=error is None)
        if error is not None:
            request.failed(error)

    def _advance(self, succeeded: bool) -> None:
        self._requests.popleft()
        if self._requests:
            self._start()
        self._changed()
        while self._waiting and not succeeded:
            self._waiting.popleft().otherwise()
        while self._waiting and not self._requests:
            self._waiting.popleft().then()
