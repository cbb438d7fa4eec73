"""How the program describes itself to each system."""

from datetime import date
from typing import Any
from xml.sax.saxutils import escape

from explorer import __version__
from explorer.desktop.file_types import FILE_TYPES, IDENTIFIER, NAME, SUMMARY, TITLE
from installers.tools import AUTHORS, OLDEST_MACOS

ABOUT = (
    "Checkpoint Explorer opens PyTorch, Paddle and safetensors files without running them, and needs "
    "neither framework. It shows tensors and optimizer state, edits learning rates, compares checkpoints, "
    "and exports or converts weights, in a window or with the ckpt command."
)


def appstream() -> str:
    types = "".join(f"\n    <mediatype>{kind.mime}</mediatype>" for kind in FILE_TYPES)
    return f"""\
<?xml version="1.0" encoding="UTF-8"?>
<component type="desktop-application">
  <id>{IDENTIFIER}</id>
  <name>{TITLE}</name>
  <summary>{escape(SUMMARY)}</summary>
  <description><p>{escape(ABOUT)}</p></description>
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
