"""How the program describes itself to each system."""

from datetime import date
from typing import Any
from xml.sax.saxutils import escape

from explorer import __version__
from explorer.core.languages import ENGLISH, LANGUAGES, catalogue_of, for_every_language, translations_of
from explorer.desktop.file_types import FILE_TYPES, IDENTIFIER, NAME, SUMMARY, TITLE
from installers.tools import AUTHORS, OLDEST_MACOS

ABOUT = for_every_language(
    "Checkpoint Explorer opens PyTorch, Paddle and safetensors files without running them, and needs "
    "neither framework. It shows tensors and optimizer state, edits learning rates, compares checkpoints, "
    "and exports or converts weights, in a window or with the ckpt command."
)
# By the names that setup.nsi uses.
_SETUP_TEXTS = {
    "Finished": for_every_language("Double-click a checkpoint to open it, or type ckpt in a new terminal."),
    "CloseFirst": for_every_language("Close {program} first."),
    "StillRunning": for_every_language("{program} is running. Nothing was changed."),
    "FolderTaken": for_every_language("{folder} holds another program's files. Choose another folder."),
    "NotRegistered": for_every_language(
        "The program is installed, but its file types and PATH could not be set."
    ),
}
_NSIS_LANGUAGES = {ENGLISH: "English", "zh_CN": "SimpChinese"}


def setup_languages() -> str:
    """For setup.nsi to include. The installer follows the system, and else takes the first."""
    lines = []
    for language in LANGUAGES:
        name = _NSIS_LANGUAGES[language]
        lines.append(f"!insertmacro MUI_LANGUAGE {name}")
        for key, message in _SETUP_TEXTS.items():
            words = catalogue_of(language).gettext(message).format(program="$1", folder="$INSTDIR")
            lines.append(f'LangString {key} ${{LANG_{name.upper()}}} "{words}"')
    return "\n".join(lines) + "\n"


def _in_every_language(tag: str, message: str) -> str:
    others = translations_of(message).items()
    translated = (f'<{tag} xml:lang="{language}">{escape(words)}</{tag}>' for language, words in others)
    return "".join([f"<{tag}>{escape(message)}</{tag}>", *translated])


def appstream() -> str:
    types = "".join(f"\n    <mediatype>{kind.mime}</mediatype>" for kind in FILE_TYPES)
    return f"""\
<?xml version="1.0" encoding="UTF-8"?>
<component type="desktop-application">
  <id>{IDENTIFIER}</id>
  <name>{TITLE}</name>
  {_in_every_language("summary", SUMMARY)}
  <description>{_in_every_language("p", ABOUT)}</description>
  <developer_name>{AUTHORS}</developer_name>
  <metadata_license>CC0-1.0</metadata_license>
  <project_license>MIT</project_license>
  <launchable type="desktop-id">{NAME}.desktop</launchable>
  <provides>
    <binary>{NAME}</binary>
    <binary>ckpt</binary>{types}
  </provides>
  <content_rating type="oars-1.1"/>
  <releases><release version="{__version__}" date="{date.today()}"/></releases>
</component>
"""


def info_plist() -> dict[str, Any]:
    return {
        "CFBundleName": TITLE,
        "CFBundleDisplayName": TITLE,
        "CFBundleIdentifier": IDENTIFIER,
        "CFBundleExecutable": NAME,
        "CFBundleIconFile": "app.icns",
        # Without these, macOS tells the app that the language is English, and shows its own dialogs so.
        "CFBundleLocalizations": list(LANGUAGES),
        "CFBundlePackageType": "APPL",
        "CFBundleShortVersionString": __version__,
        "CFBundleVersion": __version__,
        "LSApplicationCategoryType": "public.app-category.developer-tools",
        "LSArchitecturePriority": ["arm64", "x86_64"],
        "LSBackgroundOnly": False,
        "LSMinimumSystemVersion": OLDEST_MACOS,
        "NSHighResolutionCapable": True,
        "NSPrincipalClass": "NSApplication",
        "CFBundleDocumentTypes": [
            {
                "CFBundleTypeName": kind.description,
                "CFBundleTypeExtensions": [suffix[1:] for suffix in kind.last_suffixes],
                "CFBundleTypeIconFile": "app.icns",
                "CFBundleTypeRole": "Viewer",
                # Any other app that claims one of these suffixes keeps it.
                "LSHandlerRank": "Alternate" if kind.shared else "Default",
            }
            for kind in FILE_TYPES
        ],
    }


def windows_version(program: str) -> Any:
    """What a program's Properties, the Task Manager and the Open with menu show."""
    from PyInstaller.utils.win32 import versioninfo as info

    numbers = (*(int(part) for part in __version__.split(".") if part.isdigit()), 0, 0, 0)[:4]
    strings = {
        "CompanyName": AUTHORS,
        "FileDescription": TITLE,
        "FileVersion": __version__,
        "OriginalFilename": f"{program}.exe",
        "ProductName": TITLE,
        "ProductVersion": __version__,
    }
    english = info.StringTable("040904B0", [info.StringStruct(*pair) for pair in strings.items()])
    translation = info.VarFileInfo([info.VarStruct("Translation", [0x409, 0x4B0])])
    return info.VSVersionInfo(
        info.FixedFileInfo(numbers, numbers), [info.StringFileInfo([english]), translation]
    )
