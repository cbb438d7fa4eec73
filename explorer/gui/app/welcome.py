"""What the window shows while no file is open."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QIcon, QShowEvent
from PySide6.QtWidgets import QFrame, QLabel, QListWidget, QListWidgetItem, QWidget

from explorer.core.paths import Location, as_location
from explorer.core.resources import resource
from explorer.core.text import printable
from explorer.gui import settings
from explorer.gui.widgets import controls

SAMPLES = {
    "epoch_2.pth": "PyTorch, with three param groups",
    "epoch_1.pth": "the same run one epoch earlier",
    "epoch_2.pdparams": "its Paddle twin, with its .pdopt",
}
_PATH = Qt.ItemDataRole.UserRole


class Welcome(QWidget):
    browse_wanted = Signal()
    open_wanted = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        logo = QLabel()
        logo.setPixmap(QIcon(str(resource("icons/app.svg"))).pixmap(64))
        self.open_button = controls.button("Open…", self.browse_wanted.emit, primary=True)
        heading = controls.Label("Drop a checkpoint here", bold=True, scale=1.6)
        promise = controls.Label(
            "PyTorch, Paddle, safetensors or NumPy. Nothing in it is ever run.", tone="muted"
        )
        hint = controls.Label("Drop two to compare them, or a run's folder for its history.", tone="muted")
        zone = controls.configured(QFrame(), objectName="dropZone")
        centred = (
            controls.row(None, item, None) for item in (logo, heading, promise, hint, self.open_button)
        )
        controls.column(*centred, on=zone, margin=32, spacing=12)
        self.recent, self.samples = self._file_list("Recent files"), self._file_list("Samples")
        for name, description in SAMPLES.items():
            self._add(self.samples, resource("samples") / name, description)
        lists = (
            controls.column(controls.Label(one.accessibleName(), bold=True), one)
            for one in (self.recent, self.samples)
        )
        content = controls.panel(zone, controls.row(*lists, spacing=16))
        content.setMaximumSize(820, 520)
        controls.column(None, (controls.row(None, (content, 100), None), 100), None, on=self, margin=16)

    def _file_list(self, name: str) -> QListWidget:
        files = controls.configured(
            QListWidget(),
            accessibleName=name,
            spacing=2,
            textElideMode=Qt.TextElideMode.ElideMiddle,
            wordWrap=False,
        )
        files.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        files.setCursor(Qt.CursorShape.PointingHandCursor)
        for signal in (files.itemClicked, files.itemActivated):
            signal.connect(lambda item: self.open_wanted.emit(as_location(item.data(_PATH))))
        return files

    @staticmethod
    def _add(files: QListWidget, path: Location, description: str) -> None:
        item = QListWidgetItem(printable(f"{path.name}  –  {description}"), files)
        item.setData(_PATH, str(path))
        item.setToolTip(controls.tip(str(path)))

    def showEvent(self, event: QShowEvent) -> None:
        self.recent.clear()
        for path in settings.recent_files():
            self._add(self.recent, path, str(path.parent))
        if not self.recent.count():
            QListWidgetItem("Files that you open will be listed here.", self.recent).setFlags(
                Qt.ItemFlag.NoItemFlags
            )
