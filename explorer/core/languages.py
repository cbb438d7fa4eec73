"""The languages that the program speaks, which of them the user wants, and their catalogues."""

import gettext
import os
import re
import sys
from collections.abc import Iterable

from explorer.core.resources import resource

ENGLISH = "en"
# Each by its own name.
LANGUAGES = {ENGLISH: "English", "zh_CN": "简体中文"}
# Our own messages, and those of click and argparse.
DOMAIN, PARSERS_DOMAIN = "explorer", "parsers"

# The ways in which systems spell each language. Traditional Chinese is none of ours.
_SPELLINGS = {
    ENGLISH: r"(?i)(en|c|posix)(?![a-z])",
    "zh_CN": r"(?i)zh($|[.@]|[-_](cn|sg|hans))",
}


def first_spoken(wanted: Iterable[str]) -> str:
    """Of locale names such as zh-Hans-CN or en_GB.UTF-8, in the order of preference."""
    spoken = (code for name in wanted for code, spelling in _SPELLINGS.items() if re.match(spelling, name))
    return next(spoken, ENGLISH)


def system_locales() -> list[str]:
    """Empty where only the desktop knows, as for an app that macOS's Finder starts."""
    for variable in ("LANGUAGE", "LC_ALL", "LC_MESSAGES", "LANG"):
        if names := os.environ.get(variable):
            return names.split(":")
    if sys.platform == "win32":
        import ctypes
        import locale

        return [locale.windows_locale.get(ctypes.windll.kernel32.GetUserDefaultUILanguage(), "")]
    return []


def catalogue_of(language: str) -> gettext.NullTranslations:
    return gettext.translation(DOMAIN, resource("translations"), [language], fallback=language == ENGLISH)


def translate_parsers(language: str) -> None:
    """click and argparse ask the process's default catalogue, so only a program of ours may call this."""
    os.environ["LANGUAGE"] = language
    gettext.bindtextdomain(PARSERS_DOMAIN, resource("translations"))
    gettext.textdomain(PARSERS_DOMAIN)


def for_every_language(message: str) -> str:
    """Marks a message that goes into a system's files, which hold all its translations at once."""
    return message


def translations_of(message: str) -> dict[str, str]:
    """By language, without English."""
    return {code: catalogue_of(code).gettext(message) for code in LANGUAGES if code != ENGLISH}
