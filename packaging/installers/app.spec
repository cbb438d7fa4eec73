# PyInstaller's recipe for every system: one folder with the window and ckpt in it.
import sys
from pathlib import Path, PurePath

ROOT = Path(SPECPATH).parents[1]
sys.path[:0] = [str(ROOT), str(ROOT / "packaging")]

from explorer.desktop.file_types import IDENTIFIER, NAME, TITLE
from installers import contents, descriptions
from installers.tools import HERE, LINUX, MACOS, WINDOWS

PROGRAMS = ("window", "ckpt", "probe")
ICON = None if LINUX else str(Path(DISTPATH, "app.ico" if WINDOWS else "app.icns"))

# Many of our own modules are imported by name.
own = [".".join(path.relative_to(ROOT).with_suffix("").parts) for path in ROOT.glob("explorer/**/[!_]*.py")]
analysis = Analysis(
    [str(HERE / "programs" / f"{name}.py") for name in PROGRAMS],
    pathex=[str(ROOT)],
    datas=[(str(ROOT / name), f"explorer/{name}") for name in contents.DATA_FOLDERS],
    hiddenimports=[*own, *(f"PySide6.Qt{name}" for name in contents.QT_MODULES)],
    excludes=[*contents.FRAMEWORKS, *contents.UNUSED_MODULES],
    # Loose modules are held once, not once per program; but a virus scanner would open each at every start.
    noarchive=LINUX,
)
if LINUX:
    analysis.exclude_system_libraries([f"{name}.so*" for name in contents.BUNDLED_ON_LINUX] + ["libpython*"])


def wanted(entries):
    # On Linux, Qt finds its plugins from where its libraries were loaded, which a link would disguise.
    return [
        (name, source, kind)
        for name, source, kind in entries
        if contents.is_wanted(PurePath(name))
        and not (kind == "SYMLINK" and (LINUX or not contents.is_wanted(PurePath(source))))
    ]


def executable(script, name, console):
    # These hooks slow every start. Only an .app's layout needs Qt's, and nothing needs the other.
    skipped = {*PROGRAMS, "pyi_rth_multiprocessing"} - {script}
    if script == "ckpt" or not MACOS:
        skipped.add("pyi_rth_pyside6")
    return EXE(
        modules,
        [entry for entry in analysis.scripts if entry[0] not in skipped],
        exclude_binaries=True,
        name=name,
        console=console,
        icon=ICON,
        upx=False,
        version=descriptions.windows_version(name) if WINDOWS else None,
    )


modules = PYZ(analysis.pure)
# The smoke test's driver stays in the work folder, and so out of the installers.
executable("probe", "probe", console=True)
folder = COLLECT(
    executable("ckpt", "ckpt", console=True),
    executable("window", NAME, console=False),
    wanted(analysis.binaries),
    wanted(analysis.datas),
    name=NAME,
    upx=False,
)
if MACOS:
    BUNDLE(folder, name=f"{TITLE}.app", icon=ICON, bundle_identifier=IDENTIFIER, info_plist=descriptions.info_plist())
