"""The window's language: the system's, or the one chosen under View. It is set before any text is made."""

from PySide6.QtCore import QCoreApplication, QLibraryInfo, QLocale, QTranslator

from explorer.core import messages
from explorer.core.languages import ENGLISH, LANGUAGES, first_spoken, system_locales
from explorer.gui import settings

# What the settings store for following the system.
SYSTEM = ""
_FONTS = {"zh_CN": ["Microsoft YaHei UI", "PingFang SC", "Noto Sans CJK SC", "Source Han Sans SC"]}


def chosen() -> str:
    stored = settings.text("language")
    return stored if stored in LANGUAGES else SYSTEM


def choose(language: str) -> None:
    """It takes effect at the next start."""
    settings.remember("language", language)


def wanted() -> str:
    return chosen() or first_spoken(system_locales() or QLocale.system().uiLanguages())


def font_families() -> list[str]:
    """Those of Windows, macOS and Linux. Left to itself, Qt may take Japanese forms of the characters."""
    return _FONTS.get(messages.language(), [])


def translate_qt(application: QCoreApplication) -> None:
    """Qt's own dialogs, buttons and menus."""
    if (language := messages.language()) != ENGLISH:
        translator = QTranslator(application)
        translator.load(f"qtbase_{language}", QLibraryInfo.path(QLibraryInfo.LibraryPath.TranslationsPath))
        application.installTranslator(translator)
