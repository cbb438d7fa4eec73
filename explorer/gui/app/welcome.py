"""What the window shows while no file is open."""

from PySide6.QtCore import QSize, Qt, Signal
from PySide6.QtGui import QAction, QIcon, QShowEvent
from PySide6.QtWidgets import QFrame, QLabel, QListWidget, QListWidgetItem, QWidget

from explorer.core.messages import tr
from explorer.core.paths import Location, as_location
from explorer.core.resources import resource
from explorer.core.text import printable
from explorer.gui import settings
from explorer.gui.app.samples import SAMPLES
from explorer.gui.widgets import controls, labels, layouts
from explorer.gui.widgets.cards import Card
from explorer.gui.widgets.chips import Chip
from explorer.gui.widgets.tokens import GAP, HEADLINE, MARGIN, WIDE

_LARGEST = QSize(900, 560)
_LOGO_SIZE = 64
_PATH = Qt.ItemDataRole.UserRole


class Welcome(QWidget):
    # With a Location.
    open_wanted = Signal(object)

    def __init__(self, open_files: QAction, open_folder: QAction, open_url: QAction, manual: QAction) -> None:
        super().__init__()
        self.recent = self._file_list(tr("Recent files"))
        self.samples = self._file_list(tr("Samples"))
        for path, description in SAMPLES.items():
            _add_file(self.samples, path, description)
        zone = _drop_zone(
            controls.button(tr("Open…"), open_files.trigger, primary=True),
            controls.button(tr("Open Folder…"), open_folder.trigger),
            controls.button(tr("Open URL…"), open_url.trigger),
        )
        recent = Card(tr("Recent files"), (self.recent, 1))
        samples = Card(
            tr("Samples"), (self.samples, 1), layouts.row(Chip(tr("Read the manual"), manual.trigger), None)
        )
        content = layouts.panel(
            zone, (layouts.row((recent, 1), (samples, 1), spacing=MARGIN), 1), spacing=MARGIN
        )
        content.setMaximumSize(_LARGEST)
        layouts.column(None, (layouts.row(None, (content, 100), None), 100), None, on=self)

    def _file_list(self, title: str) -> QListWidget:
        files = controls.configured(
            QListWidget(),
            accessibleName=title,
            textElideMode=Qt.TextElideMode.ElideMiddle,
            wordWrap=False,
        )
        files.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        files.setCursor(Qt.CursorShape.PointingHandCursor)
        files.itemClicked.connect(self._open)
        files.itemActivated.connect(self._open)
        return files

    def _open(self, item: QListWidgetItem) -> None:
        self.open_wanted.emit(as_location(item.data(_PATH)))

    def showEvent(self, event: QShowEvent) -> None:
        self.setFocus()
        # Its rows were measured before the style gave them their padding.
        self.samples.scheduleDelayedItemsLayout()
        self.recent.clear()
        for path in settings.recent_files():
            _add_file(self.recent, path, str(path.parent))
        if not self.recent.count():
            hint = QListWidgetItem(tr("Files that you open will be listed here."), self.recent)
            hint.setFlags(Qt.ItemFlag.NoItemFlags)


def _drop_zone(*buttons: QWidget) -> QFrame:
    logo = QLabel()
    logo.setPixmap(QIcon(str(resource("icons/app.svg"))).pixmap(_LOGO_SIZE))
    lines = (
        logo,
        labels.Label(tr("Drop a checkpoint here"), bold=True, scale=HEADLINE),
        labels.Label(tr("PyTorch, Paddle, safetensors or NumPy. Nothing in it is ever run."), tone="muted"),
        labels.Label(
            tr("Drop several to compare or average them, or a run's folder for its history."), tone="muted"
        ),
    )
    zone = controls.configured(QFrame(), objectName="dropZone")
    rows = layouts.column(*(layouts.row(None, line, None) for line in lines), on=zone, margin=WIDE)
    rows.addSpacing(GAP)
    rows.addLayout(layouts.row(None, *buttons, None))
    return zone


def _add_file(files: QListWidget, path: Location, description: str) -> None:
    item = QListWidgetItem(printable(f"{path.name}  –  {description}"), files)
    item.setData(_PATH, str(path))
    item.setToolTip(labels.tip(str(path)))
