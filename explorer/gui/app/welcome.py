"""What the window shows while no file is open."""

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QIcon, QShowEvent
from PySide6.QtWidgets import QFrame, QLabel, QListWidget, QListWidgetItem, QWidget

from explorer.core.messages import tr
from explorer.core.paths import Location, as_location
from explorer.core.resources import resource
from explorer.core.text import printable
from explorer.gui import settings
from explorer.gui.widgets import controls, labels, layouts

SAMPLES = {
    "epoch_2.pth": tr("PyTorch, with three param groups"),
    "epoch_1.pth": tr("the same run one epoch earlier"),
    "epoch_2.pdparams": tr("its Paddle twin, with its .pdopt"),
}
_PATH = Qt.ItemDataRole.UserRole


class Welcome(QWidget):
    browse_wanted = Signal()
    # With a Location.
    open_wanted = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self.recent, recent_pane = self._file_list(tr("Recent files"))
        self.samples, samples_pane = self._file_list(tr("Samples"))
        for name, description in SAMPLES.items():
            _add_file(self.samples, resource("samples") / name, description)
        content = layouts.panel(self._drop_zone(), layouts.row(recent_pane, samples_pane, spacing=16))
        content.setMaximumSize(820, 520)
        layouts.column(None, (layouts.row(None, (content, 100), None), 100), None, on=self, margin=16)

    def _drop_zone(self) -> QFrame:
        logo = QLabel()
        logo.setPixmap(QIcon(str(resource("icons/app.svg"))).pixmap(64))
        lines = (
            logo,
            labels.Label(tr("Drop a checkpoint here"), bold=True, scale=1.6),
            labels.Label(
                tr("PyTorch, Paddle, safetensors or NumPy. Nothing in it is ever run."), tone="muted"
            ),
            labels.Label(tr("Drop two to compare them, or a run's folder for its history."), tone="muted"),
            controls.button(tr("Open…"), self.browse_wanted.emit, primary=True),
        )
        zone = controls.configured(QFrame(), objectName="dropZone")
        centred = [layouts.row(None, line, None) for line in lines]
        layouts.column(*centred, on=zone, margin=32, spacing=12)
        return zone

    def _file_list(self, title: str) -> tuple[QListWidget, QWidget]:
        """The list, and the pane that has it under its title."""
        files = controls.configured(
            QListWidget(),
            accessibleName=title,
            spacing=2,
            textElideMode=Qt.TextElideMode.ElideMiddle,
            wordWrap=False,
        )
        files.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        files.setCursor(Qt.CursorShape.PointingHandCursor)
        files.itemClicked.connect(self._open)
        files.itemActivated.connect(self._open)
        return files, layouts.panel(labels.Label(title, bold=True), files)

    def _open(self, item: QListWidgetItem) -> None:
        self.open_wanted.emit(as_location(item.data(_PATH)))

    def showEvent(self, event: QShowEvent) -> None:
        self.recent.clear()
        for path in settings.recent_files():
            _add_file(self.recent, path, str(path.parent))
        if not self.recent.count():
            hint = QListWidgetItem(tr("Files that you open will be listed here."), self.recent)
            hint.setFlags(Qt.ItemFlag.NoItemFlags)


def _add_file(files: QListWidget, path: Location, description: str) -> None:
    item = QListWidgetItem(printable(f"{path.name}  –  {description}"), files)
    item.setData(_PATH, str(path))
    item.setToolTip(labels.tip(str(path)))
