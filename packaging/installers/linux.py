"""The Debian package and the portable tarball."""

import hashlib
import os
import platform
import shutil
import subprocess
import textwrap
from pathlib import Path

from explorer import __version__
from explorer.desktop.file_types import IDENTIFIER, NAME, SUMMARY
from explorer.desktop.linux import shared_files
from installers import descriptions, freeze
from installers.tools import AUTHORS, BUILD, DIST, ROOT, announce, dist_path, emptied, output, run, write

# Their triggers index our files, so the package needs no scripts of its own.
_DESKTOP = "shared-mime-info, desktop-file-utils, hicolor-icon-theme"
# Qt does without these plugins where their libraries are absent.
_OPTIONAL = ("gtk3", "wayland")


def deb_path() -> Path:
    return DIST / f"{NAME}_{__version__}_{output('dpkg', '--print-architecture')}.deb"


def tarball_path() -> Path:
    return dist_path(f"linux-{platform.machine()}.tar.xz")


def tarball() -> None:
    app = freeze.for_linux()
    run(
        *("tar", "--create", "--xz", "--owner=0", "--group=0", "--mode=go=u,go-w", "--sort=name"),
        *("--file", tarball_path(), "--directory", app.parent, app.name),
        env={**os.environ, "XZ_OPT": "-6 -T0"},
    )
    announce(tarball_path())


def deb() -> None:
    from installers import icons

    root = emptied(BUILD / "linux/deb")
    app = shutil.copytree(freeze.for_linux(), root / "usr/lib" / NAME, symlinks=True)
    (root / "usr/bin").mkdir()
    for program in (NAME, "ckpt"):
        (root / "usr/bin" / program).symlink_to(f"../lib/{NAME}/{program}")
    share = root / "usr/share"
    for name, content in shared_files(f"/usr/bin/{NAME}").items():
        write(share / name, content)
    for size in icons.SIZES:
        icons.drawn(size).save(emptied(share / f"icons/hicolor/{size}x{size}/apps") / f"{NAME}.png")
    write(share / f"metainfo/{IDENTIFIER}.metainfo.xml", descriptions.appstream())
    others = f"\nThe licences of the software that it contains are in /usr/lib/{NAME}/licences.\n"
    write(share / f"doc/{NAME}/copyright", (ROOT / "LICENSE").read_text() + others)

    files = sorted(path for path in root.rglob("*") if path.is_file() and not path.is_symlink())
    sums = (f"{hashlib.md5(path.read_bytes()).hexdigest()}  {path.relative_to(root)}\n" for path in files)
    write(root / "DEBIAN/md5sums", "".join(sums))
    write(root / "DEBIAN/control", _control(app, sum(path.stat().st_size for path in files)))
    run("chmod", "--recursive", "u=rwX,go=rX", root)
    for library in app.rglob("*.so*"):
        library.chmod(0o644)
    DIST.mkdir(exist_ok=True)
    output("dpkg-deb", "--root-owner-group", "-Zxz", "-z6", "--build", root, deb_path())
    announce(deb_path())


def _control(app: Path, size: int) -> str:
    fields = {
        "Package": NAME,
        "Version": __version__,
        "Architecture": output("dpkg", "--print-architecture"),
        "Maintainer": AUTHORS,
        "Installed-Size": size // 1024,
        "Depends": f"{_system_libraries(app)}, {_DESKTOP}",
        "Recommends": "ca-certificates, libwayland-client0, libwayland-cursor0",
        "Suggests": "fonts-noto-cjk",
        "Section": "science",
        "Priority": "optional",
        "Description": "\n ".join([SUMMARY, *textwrap.wrap(descriptions.ABOUT, 76)]),
    }
    return "".join(f"{name}: {value}\n" for name, value in fields.items())


def _system_libraries(app: Path) -> str:
    libraries = [
        path
        for path in app.rglob("*.so*")
        if not any(word in str(path.relative_to(app)).lower() for word in _OPTIONAL)
    ]
    work = emptied(BUILD / "linux/shlibdeps")
    write(work / "debian/control", f"Source: {NAME}\n")
    found = output(
        *("dpkg-shlibdeps", "-O", "--ignore-missing-info", "--warnings=0"),
        *{f"-l{path.parent}" for path in libraries},
        app / NAME,
        *libraries,
        cwd=work,
        stderr=subprocess.DEVNULL,
    )
    return found.removeprefix("shlibs:Depends=")
