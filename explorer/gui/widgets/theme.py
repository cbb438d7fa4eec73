"""Colours and icons for both schemes. Chart colours follow Okabe and Ito's colour-blind-safe set."""

from enum import StrEnum
from typing import NamedTuple

from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtGui import QColor, QFont, QFontDatabase, QIcon, QPalette, QPixmap
from PySide6.QtWidgets import QApplication

from explorer.core.messages import tr
from explorer.core.resources import resource
from explorer.gui import settings


class Scheme(StrEnum):
    """The values are what the settings store."""

    SYSTEM = "System"
    LIGHT = "Light"
    DARK = "Dark"


# TRANSLATORS: colour schemes.
SCHEME_TITLES = {Scheme.SYSTEM: tr("System"), Scheme.LIGHT: tr("Light"), Scheme.DARK: tr("Dark")}


class Colours(NamedTuple):
    window: str
    base: str
    stripe: str
    line: str
    text: str
    muted: str
    accent: str
    on_accent: str
    selection: str
    blue: str
    orange: str
    green: str
    error: str
    warning_fill: str
    error_fill: str
    note_fill: str


_LIGHT = Colours(
    window="#f3f4f6",
    base="#ffffff",
    stripe="#f8f9fb",
    line="#d5d9e0",
    text="#1c2128",
    muted="#5f6875",
    accent="#1766c4",
    on_accent="#ffffff",
    selection="#d6e6fb",
    blue="#0072b2",
    orange="#c76a00",
    green="#00805e",
    error="#b3261e",
    warning_fill="#fff4d6",
    error_fill="#fde7e5",
    note_fill="#e7f0fb",
)
_DARK = Colours(
    window="#24272d",
    base="#1a1c21",
    stripe="#1f2227",
    line="#3d424b",
    text="#e4e7ec",
    muted="#9aa3b0",
    accent="#4a94ea",
    on_accent="#10141a",
    selection="#26405f",
    blue="#56b4e9",
    orange="#e69f00",
    green="#2fc399",
    error="#ff8a80",
    warning_fill="#453a1a",
    error_fill="#4a2624",
    note_fill="#213247",
)


class _Theme(QObject):
    changed = Signal()
    colours = _LIGHT


current = _Theme()


def colours() -> Colours:
    return current.colours


def named_colour(name: str) -> QColor:
    """`name` is a field of `Colours`."""
    return QColor(getattr(current.colours, name))


def is_dark() -> bool:
    return current.colours is _DARK


def install(application: QApplication) -> None:
    application.styleHints().colorSchemeChanged.connect(lambda: _apply(application))
    _apply(application)


def chosen_scheme() -> str:
    return settings.text("scheme", Scheme.SYSTEM.value)


def choose(scheme: str) -> None:
    settings.remember("scheme", str(scheme))
    application = QApplication.instance()
    assert isinstance(application, QApplication)
    _apply(application)


def _apply(application: QApplication) -> None:
    if chosen_scheme() in (Scheme.LIGHT, Scheme.DARK):
        dark = chosen_scheme() == Scheme.DARK
    else:
        dark = application.styleHints().colorScheme() == Qt.ColorScheme.Dark
    current.colours = _DARK if dark else _LIGHT
    application.setPalette(_palette(current.colours))
    pictures = {name: resource(f"icons/{name}.svg").as_posix() for name in ("close", "check")}
    application.setStyleSheet(_STYLE.format(**current.colours._asdict(), **pictures))
    current.changed.emit()


def _palette(colours: Colours) -> QPalette:
    role = QPalette.ColorRole
    window = QColor(colours.window)
    button = window.lighter(135 if colours is _DARK else 103)
    palette = QPalette(button, window)
    texts = (role.Text, role.WindowText, role.ButtonText)
    for colour, roles in (
        (colours.base, (role.Base, role.ToolTipBase)),
        (colours.stripe, (role.AlternateBase,)),
        (colours.text, (*texts, role.ToolTipText, role.HighlightedText)),
        (colours.muted, (role.PlaceholderText,)),
        (colours.selection, (role.Highlight,)),
        (colours.accent, (role.Link, role.Accent)),
    ):
        for one in roles:
            palette.setColor(one, QColor(colour))
    faded = QColor(colours.muted)
    faded.setAlpha(150)
    for one in texts:
        palette.setColor(QPalette.ColorGroup.Disabled, one, faded)
    return palette


# Not translated: a style sheet.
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
QPushButton[chip="true"] {{
    border: 1px solid {line}; border-radius: 10px; padding: 3px 11px; background: {base};
}}
QPushButton[chip="true"][tone="warning"] {{ background: {warning_fill}; }}
QPushButton[chip="true"]:checked {{ border-color: {accent}; background: {selection}; }}
QPushButton[chip="true"]:focus {{ border-color: {text}; }}
QPushButton[answer="true"] {{
    border: 1px solid {line}; border-radius: 4px; padding: 5px 9px; background: {base}; text-align: left;
}}
QPushButton[answer="true"]:hover, QPushButton[answer="true"]:focus {{
    border-color: {accent}; background: {selection};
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
