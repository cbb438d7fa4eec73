"""Steps that many tests of the window take."""

from pathlib import Path

from PySide6.QtCore import QMimeData, QPointF, Qt, QUrl
from PySide6.QtGui import QDropEvent


def drop(user, *paths):
    drop_on(user.window, *paths)


def drop_on(widget, *paths):
    data = QMimeData()
    data.setUrls([QUrl.fromLocalFile(str(Path(path).absolute())) for path in paths])
    widget.dropEvent(
        QDropEvent(
            QPointF(),
            Qt.DropAction.CopyAction,
            data,
            Qt.MouseButton.LeftButton,
            Qt.KeyboardModifier.NoModifier,
        )
    )


def cell_of(canvas, key):
    return next((cell for cell in canvas.map.cells if key in cell.keys), None)


def select(user, tab, path):
    tab.reveal(path)
    user.wait(lambda: (node := tab.tensors.tree.current()) and node.path.removesuffix(".") == path)
    return tab.tensors.inspector


def from_menu(user, tab, path, title):
    """Picks an entry of the tree's context menu."""
    select(user, tab, path)
    user.pick(title, menu=tab.tensors.keys.row_actions().menu())


def settled(user, tree):
    user.wait(lambda: not tree.busy)
    return user.cells(tree, 0)


def compared(user):
    tab = user.window.tab
    user.wait(lambda: tab.measured and not tab.lists.busy)
    return tab
