"""Puts the light or the dark scheme in force, and gives its colours, icons and fonts."""

from enum import StrEnum
from string import Template

from PySide6.QtCore import QObject, Qt, Signal
from PySide6.QtGui import QColor, QFont, QFontDatabase, QFontInfo, QIcon, QPalette, QPixmap
from PySide6.QtWidgets import QApplication

from explorer.core.messages import tr
from explorer.core.resources import resource
from explorer.gui import settings
from explorer.gui.widgets.tokens import DARK, ICON_SIZE, LIGHT, LINE, RADIUS, Colours


class Scheme(StrEnum):
    """The values are what the settings store."""

    SYSTEM = "System"
    LIGHT = "Light"
    DARK = "Dark"


# TRANSLATORS: colour schemes.
SCHEME_TITLES = {Scheme.SYSTEM: tr("System"), Scheme.LIGHT: tr("Light"), Scheme.DARK: tr("Dark")}


class _Theme(QObject):
    changed = Signal()
    colours = LIGHT


current = _Theme()


def colours() -> Colours:
    return current.colours


def named_colour(name: str) -> QColor:
    """`name` is a field of `Colours`."""
    return QColor(getattr(current.colours, name))


def is_dark() -> bool:
    return current.colours is DARK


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
    current.colours = DARK if dark else LIGHT
    # Replacing one style sheet by another takes five times as long.
    application.setStyleSheet("")
    application.setPalette(_palette(current.colours))
    application.setStyleSheet(
        Template(resource("window.qss").read_text()).substitute(
            current.colours._asdict(),
            radius=f"{RADIUS}px",
            icons=resource("icons").as_posix(),
            scheme="dark" if dark else "light",
        )
    )
    current.changed.emit()


def _palette(colours: Colours) -> QPalette:
    role = QPalette.ColorRole
    palette = QPalette(QColor(colours.base), QColor(colours.window))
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


def icon(name: str, colour: str) -> QIcon:
    drawing = resource(f"icons/{name}.svg").read_text().replace("currentColor", colour)
    picture = QPixmap()
    picture.loadFromData(drawing.encode())
    return QIcon(picture)


def small_icon(name: str, colour_name: str) -> QPixmap:
    """For a label beside a line of text."""
    return icon(name, getattr(colours(), colour_name)).pixmap(ICON_SIZE)


def line_height(font: QFont) -> int:
    """For rows of one line. A Chinese font's own height has so much spacing that far fewer would fit."""
    return round(QFontInfo(font).pixelSize() * LINE)


def code_font() -> QFont:
    font = QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont)
    font.setPointSizeF(QApplication.font().pointSizeF())
    return font


def font(scale: float = 1, bold: bool = False) -> QFont:
    """`scale` is one of the type sizes in `tokens`."""
    made = QApplication.font()
    made.setPointSizeF(made.pointSizeF() * scale)
    made.setBold(bold)
    return made
