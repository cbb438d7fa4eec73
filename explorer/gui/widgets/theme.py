"""Colours and icons for both schemes. Chart colours follow Okabe and Ito's colour-blind-safe set."""

from typing import NamedTuple

from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtGui import QColor, QFont, QFontDatabase, QIcon, QPalette, QPixmap
from PySide6.QtWidgets import QApplication

from explorer.core.resources import resource
from explorer.gui import settings

SCHEMES = ("System", "Light", "Dark")


class Colours(NamedTuple):
    window: str
    base: str
    stripe: str
    line: str
    text: str
    muted: str
    accent: str
    selection: str
    blue: str
    orange: str
    green: str
    error: str
    warning_fill: str
    error_fill: str
    note_fill: str


_LIGHT = Colours(
    *("#f3f4f6", "#ffffff", "#f8f9fb", "#d5d9e0", "#1c2128", "#5f6875", "#1766c4", "#d6e6fb"),
    *("#0072b2", "#c76a00", "#00805e", "#b3261e", "#fff4d6", "#fde7e5", "#e7f0fb"),
)
_DARK = Colours(
    *("#24272d", "#1a1c21", "#1f2227", "#3d424b", "#e4e7ec", "#9aa3b0", "#4a94ea", "#26405f"),
    *("#56b4e9", "#e69f00", "#2fc399", "#ff8a80", "#453a1a", "#4a2624", "#213247"),
)


class _Theme(QObject):
    changed = Signal()
    colours = _LIGHT


current = _Theme()


def colours() -> Colours:
    return current.colours


def is_dark() -> bool:
    return current.colours is _DARK


def install(application: QApplication) -> None:
    application.styleHints().colorSchemeChanged.connect(lambda: _apply(application))
    _apply(application)


def choose(scheme: str) -> None:
    settings.remember("scheme", scheme)
    application = QApplication.instance()
    assert isinstance(application, QApplication)
    _apply(application)


def _apply(application: QApplication) -> None:
    scheme = settings.text("scheme", SCHEMES[0])
    system_is_dark = application.styleHints().colorScheme() == Qt.ColorScheme.Dark
    c = current.colours = _DARK if scheme == "Dark" or (scheme != "Light" and system_is_dark) else _LIGHT
    role = QPalette.ColorRole
    palette = QPalette(QColor(c.window).lighter(135 if is_dark() else 103), QColor(c.window))
    for colour, roles in (
        (c.base, (role.Base, role.ToolTipBase)),
        (c.stripe, (role.AlternateBase,)),
        (c.text, (role.Text, role.WindowText, role.ButtonText, role.ToolTipText, role.HighlightedText)),
        (c.muted, (role.PlaceholderText,)),
        (c.selection, (role.Highlight,)),
        (c.accent, (role.Link, role.Accent)),
    ):
        for one in roles:
            palette.setColor(one, QColor(colour))
    faded = QColor(c.muted)
    faded.setAlpha(150)
    for one in (role.Text, role.WindowText, role.ButtonText):
        palette.setColor(QPalette.ColorGroup.Disabled, one, faded)
    application.setPalette(palette)
    pictures = {name: resource(f"icons/{name}.svg").as_posix() for name in ("close", "check")}
    application.setStyleSheet(
        _STYLE.format(**c._asdict(), **pictures, on_accent="#10141a" if is_dark() else "#ffffff")
    )
    current.changed.emit()


_STYLE = """
QDialogButtonBox {{ dialogbuttonbox-buttons-have-icons: 0; }}
QToolTip {{ color: {text}; background: {base}; border: 1px solid {line}; }}
QLabel[tone="muted"] {{ color: {muted}; }}
QLabel[tone="error"] {{ color: {error}; }}
QFrame[banner] {{ border-radius: 4px; background: {note_fill}; }}
QFrame[banner="warning"] {{ background: {warning_fill}; }}
QFrame[banner="error"] {{ background: {error_fill}; }}
QFrame#dropZone {{ border: 2px dashed {line}; border-radius: 12px; background: {base}; }}
QLineEdit {{ border: 1px solid {line}; border-radius: 3px; padding: 2px; background: {base}; }}
QLineEdit:focus {{ border-color: {accent}; }}
QCheckBox::indicator {{ width: 13px; height: 13px; border: 1px solid {muted}; border-radius: 3px; }}
QCheckBox::indicator:checked {{ background: {accent}; border-color: {accent}; image: url("{check}"); }}
QToolButton[link="true"] {{ border: 1px solid {line}; border-radius: 4px; padding: 2px 4px; }}
QToolButton[link="true"]:checked, QToolButton[link="true"]:focus {{
    border-color: {accent}; background: {selection};
}}
QLineEdit[invalid="true"] {{ border: 2px solid {error}; background: {error_fill}; }}
QPushButton[primary="true"] {{
    background: {accent}; color: {on_accent}; border: none; border-radius: 4px; padding: 6px 18px;
}}
QPushButton[primary="true"]:focus {{ border: 2px solid {text}; padding: 4px 16px; }}
QPushButton[primary="true"]:disabled {{ background: {line}; color: {muted}; }}
QPushButton[preset="true"] {{
    border: 1px solid {line}; border-radius: 4px; padding: 8px 10px; background: {base};
}}
QPushButton[preset="true"]:checked {{
    border: 2px solid {accent}; padding: 7px 9px; background: {selection};
}}
QProgressBar {{ border: none; border-radius: 3px; background: {line}; max-height: 6px; }}
QProgressBar::chunk {{ border-radius: 3px; background: {accent}; }}
QHeaderView::section {{
    background: {window}; color: {muted}; border: none; border-bottom: 1px solid {line}; padding: 4px 6px;
}}
QTableView {{ gridline-color: {line}; }}
QTabBar::close-button {{ image: url("{close}"); }}
QTabBar::close-button:hover {{ background: {line}; border-radius: 3px; }}
QToolBar {{ border: none; spacing: 4px; padding: 3px 8px; }}
"""


def icon(name: str, colour: str | None = None) -> QIcon:
    drawing = resource(f"icons/{name}.svg").read_text().replace("currentColor", colour or colours().text)
    picture = QPixmap()
    picture.loadFromData(drawing.encode())
    return QIcon(picture)


def code_font() -> QFont:
    font = QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont)
    font.setPointSizeF(QApplication.font().pointSizeF())
    return font
