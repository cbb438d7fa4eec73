"""What a build holds beside the code, and what it leaves out."""

import re
from pathlib import PurePath

from explorer.core.languages import ENGLISH, LANGUAGES

# They go into the package. The window shows the docs under Help.
DATA_FOLDERS = ("resources", "docs")
# Those that gui/plots/lazy_plots.py names, and Network. The smoke test draws a plot to prove it.
QT_MODULES = ("Core", "Gui", "Widgets", "Network", "Svg", "OpenGL", "OpenGLWidgets", "Test")
_QT_LIBRARIES = {*QT_MODULES, "DBus", "XcbQpa", "WaylandClient"}
_QT_PLUGINS = re.compile(
    r"platforms/(lib)?q(xcb|wayland|windows|cocoa|offscreen)\b|(imageformats|iconengines)/(lib)?qsvg"
    r"|platforminputcontexts/lib(compose|ibus)|platformthemes/|styles/"
    r"|wayland-decoration-client/|wayland-shell-integration/libxdg"
)
_QT_TRANSLATIONS = {f"qtbase_{language}.qm" for language in LANGUAGES if language != ENGLISH}
# Windows 10 has its own C runtime and ICU, and no plot uses OpenGL.
_UNUSED_FILES = re.compile(r"(?i)api-ms-win-|(ucrtbase|icu\w+|opengl32sw)\.dll")

# Libraries that differ between distributions or are often absent.
BUNDLED_ON_LINUX = ("libssl", "libcrypto", "libffi", "libbz2", "liblzma", "libxcb-cursor")
FRAMEWORKS = ("torch", "paddle", "dask", "distributed")
UNUSED_MODULES = (
    *("tkinter", "_tkinter", "curses", "_curses", "readline", "sqlite3", "_sqlite3", "pydoc_data"),
    *("setuptools", "pkg_resources", "PIL", "pyqtgraph.examples", "pyqtgraph.opengl", "numpy.f2py"),
)


def is_wanted(file: PurePath) -> bool:
    """`file` is relative to the folder of packages."""
    path = file.as_posix()
    if path.startswith("PySide6/"):
        if "/plugins/" in path:
            return bool(_QT_PLUGINS.search(path))
        if "/translations/" in path:
            return file.name in _QT_TRANSLATIONS
    if library := re.search(r"(?:^|/)(?:lib)?Qt6?([A-Z]\w+)\.(?:so|dll|abi3|pyd|framework)", path):
        return library[1] in _QT_LIBRARIES
    return not _UNUSED_FILES.match(file.name)
