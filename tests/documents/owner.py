"""A document's owner, with a worker that moves only when the test says so."""

from concurrent.futures import Future
from pathlib import Path

from explorer.documents.document import Document
from explorer.edits.settings import SetValue


class Owner:
    def __init__(self, name):
        self.started, self.errors = [], []
        self.document = Document(Path(name).absolute(), lambda *task: self.started.append(task), lambda: None)

    def open(self, early=None):
        self.document.open(self.errors.append, early)

    def set(self, key, value):
        self.document.apply((SetValue(key, value),), self.errors.append)

    def finish(self, count=100):
        while self.started and count:
            work, _, then, *_after = self.started.pop(0)
            future = Future()
            try:
                future.set_result(work())
            except Exception as error:
                future.set_exception(error)
            then(future)
            count -= 1

    def values(self):
        return self.document.checkpoint["epoch"], self.document.checkpoint["step"]
