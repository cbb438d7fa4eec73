"""Installs what is in dist/, uses it as a new user would, and removes it again."""

import os
import shutil
import subprocess
import sys
import time
import zipfile
from collections.abc import Callable
from pathlib import Path

from explorer.desktop.file_types import FILE_TYPES, IDENTIFIER, NAME, TITLE
from installers import freeze, linux, smoke
from installers.smoke import PADDLE, TORCH, User, require
from installers.tools import LINUX, MACOS, WINDOWS, output, run, write


def _built(path: Path, target: str) -> Path:
    if not path.is_file():
        sys.exit(f"{path.name} has not been built. Run: make {target}")
    return path


def _soon(condition: Callable[[], object], seconds: float = 60) -> bool:
    deadline = time.monotonic() + seconds
    while not (holds := bool(condition())) and time.monotonic() < deadline:
        time.sleep(0.02)
    return holds


def _x_windows(title: str) -> list[str]:
    search = ["xdotool", "search", "--onlyvisible", "--name", title]
    return subprocess.run(search, capture_output=True, text=True).stdout.split()


def _screenshot(path: Path) -> None:
    from PIL import ImageGrab

    time.sleep(1)
    ImageGrab.grab().save(path)


def _double_click(user: User, name: str) -> None:
    """A file's name enters the title once its tree is filled."""
    began = time.monotonic()
    user.start("gio", "open", name, stdout=subprocess.DEVNULL).wait()
    filled = _soon(lambda: _x_windows(f"^{name}"))
    require(filled, f"gio open {name} fills the window ({time.monotonic() - began:.2f} s)")
    _screenshot(user.folder / f"{name}.png")
    run("kill", output("xdotool", "getwindowpid", _x_windows(f"^{name}")[0]))
    _soon(lambda: not _x_windows(TITLE))


def frozen() -> None:
    if not LINUX:
        sys.exit("Here, build the installer and try that: make windows try-windows, or make macos try-macos.")
    app = freeze.for_linux()
    smoke.check_contents(app)
    smoke.test(User("frozen"), app, freeze.probe("linux"))


def tarball() -> None:
    user = User("tarball")
    run("tar", "--extract", "--file", _built(linux.tarball_path(), "tarball"), cwd=user.folder)
    smoke.test(user, user.folder / NAME, freeze.probe("linux"))
    user.run(user.folder / NAME / "ckpt", "register")
    _double_click(user, TORCH)
    shutil.rmtree(user.folder / NAME)


def deb() -> None:
    package, user = _built(linux.deb_path(), "deb"), User("deb")
    sudo = ["sudo"] if os.geteuid() else []
    apt = [*sudo, "apt-get", "--yes", "-qq", "--no-install-recommends"]
    for name in ("a.ckpt", "a.pth.tar"):
        shutil.copyfile(user.folder / TORCH, user.folder / name)
    write(user.folder / "site.pth", "import site\n")
    write(user.folder / "firmware.bin", bytes(range(256)))
    with zipfile.ZipFile(user.folder / "photos.zip", "w") as archive:
        archive.writestr("cat.jpg", "")

    def types(*names: str) -> list[str]:
        return [user.run("gio", "info", "-a", "standard::content-type", name).split()[-1] for name in names]

    others = ("site.pth", "firmware.bin", "photos.zip")
    before = types(*others)
    output(*apt, "install", "--reinstall", package)
    try:
        installed = [Path(line) for line in output("dpkg-query", "--listfiles", NAME).splitlines()]
        require(shutil.which(NAME) and shutil.which("ckpt"), "both programs are on PATH")
        require(not output("desktop-file-validate", f"/usr/share/applications/{NAME}.desktop"), "valid entry")
        print(
            output("appstreamcli", "validate", "--no-net", f"/usr/share/metainfo/{IDENTIFIER}.metainfo.xml")
        )
        smoke.test(user, Path("/usr/bin"), probe=None)
        for name in (TORCH, "a.ckpt", "a.pth.tar", PADDLE, "weights.safetensors"):
            _double_click(user, name)
        require(types(*others) == before, f"{', '.join(others)} keep their types")
    finally:
        output(*apt, "remove", NAME)
    left = [path for path in installed if NAME in str(path) and os.path.lexists(path)]
    indexes = (Path("/usr/share/mime/globs2"), Path("/usr/share/applications/mimeinfo.cache"))
    left += [path for path in indexes if path.exists() and "x-paddle" in path.read_text()]
    require(not left, f"removal leaves nothing behind {left or ''}".strip())


def macos() -> None:
    from installers.macos import archive_path, check_libraries

    if not MACOS:
        sys.exit("The .app can be tried only on a Mac. Here, make macos checks its libraries.")
    user = User("macos")
    run("ditto", "-x", "-k", _built(archive_path(), "macos"), user.folder)
    app = user.folder / f"{TITLE}.app"
    run("codesign", "--verify", "--deep", app)
    check_libraries(app)
    smoke.test(user, app / "Contents/MacOS", freeze.probe("macos"))
    try:
        remembered = ("defaults", "read", f"com.{NAME}.{NAME}", "recent")
        shutil.copyfile(user.folder / PADDLE, user.folder / "from-finder.pdparams")
        run("open", "-a", app, user.folder / "from-finder.pdparams")
        require(_soon(lambda: "from-finder" in user.run(*remembered, status=None)), "Finder opens a file")
    finally:
        user.run("osascript", "-e", f'quit app id "{IDENTIFIER}"', status=None)
    shutil.rmtree(app)


def windows() -> None:
    from installers import wine
    from installers.windows import installer_path

    setup = _built(installer_path(), "windows")
    if WINDOWS:
        _try_windows(User("windows"), setup, Path)
    else:
        with wine.running() as environment:
            _try_windows(User("windows", ["wine"], environment), setup, wine.local_path)


def _try_windows(user: User, setup: Path, local: Callable[[str], Path]) -> None:
    classes = r"HKCU\Software\Classes"

    variables, settings = r"HKCU\Environment", rf"HKCU\Software\{NAME}"
    owned, free = rf"{classes}\.pt", rf"{classes}\.pdparams"
    watched = [variables, settings, rf"HKCU\Software\Microsoft\Windows\CurrentVersion\Uninstall\{NAME}"]
    watched += [rf"{classes}\{suffix}" for kind in FILE_TYPES for suffix in kind.last_suffixes]
    watched += [rf"{classes}\CheckpointExplorer.{kind.key}" for kind in FILE_TYPES]

    def registry(key: str) -> str:
        return user.run("reg", "query", key, "/s", status=None)

    def place(variable: str) -> Path:
        return local(user.run("cmd", "/c", "echo", f"%{variable}%").strip())

    programs = place("LOCALAPPDATA") / "Programs" / TITLE
    shortcut = place("APPDATA") / f"Microsoft/Windows/Start Menu/Programs/{TITLE}.lnk"
    if programs.exists() or "REG_" in registry(owned) + registry(settings):
        sys.exit(f"This trial needs an account that has never used {TITLE}, where .pt files have no owner.")
    user.run("reg", "add", owned, "/ve", "/d", "Another.Program", "/f")
    try:
        before = list(map(registry, watched))
        user.run(setup, "/S")
        try:
            require(shortcut.is_file(), "the Start menu has an entry")
            # Wine reads PATH afresh for each program; on Windows only a new terminal would.
            found = WINDOWS or user.run("cmd", "/c", "ckpt", "--version")
            require(TITLE in registry(variables) and found, "ckpt is on PATH")
            require("CheckpointExplorer" in registry(free), ".pdparams files are ours")
            require("Another.Program" in registry(owned), ".pt files keep their owner")
            smoke.check_contents(programs)
            smoke.test(user, programs, freeze.probe("windows"))
            _open_by_association(user)
        finally:
            user.run(programs / "uninstall.exe", "/S")
            # It goes on as a copy of itself, and its folder is the last thing that it removes.
            gone = _soon(lambda: not programs.exists())
        require(gone and not shortcut.exists(), "uninstalling removes the files")
        require(list(map(registry, watched)) == before, "uninstalling leaves the registry as it was")
    finally:
        user.run("reg", "delete", owned, "/f")


def _open_by_association(user: User) -> None:
    # Wine reads only the machine's classes.
    copied = [] if WINDOWS else [r"Software\Classes\.pth", r"Software\Classes\CheckpointExplorer.pytorch"]
    for key in copied:
        user.run("reg", "copy", rf"HKCU\{key}", rf"HKLM\{key}", "/s", "/f")
    user.start("cmd", "/c", "start", "", TORCH, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL).wait()

    def filled() -> object:
        if not WINDOWS:
            return _x_windows(r"\.pth .* Checkpoint")
        return ".pth" in user.run("tasklist", "/v", "/fo", "csv", "/fi", f"imagename eq {NAME}.exe")

    try:
        require(_soon(filled), f"{TORCH} opens by association")
        _screenshot(user.folder / "association.png")
    finally:
        user.run("taskkill", "/f", "/im", f"{NAME}.exe", status=None)
        for key in copied:
            user.run("reg", "delete", rf"HKLM\{key}", "/f")
