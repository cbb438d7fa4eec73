"""The files that the installers are made from. `make smoke` and the try- targets test the builds."""

import plistlib
import shutil
import subprocess
from pathlib import Path, PurePath

import pytest
from installers import contents, descriptions, tools

from explorer import __version__
from explorer.desktop.file_types import IDENTIFIER
from explorer.gui.plots.lazy_plots import _QT_MODULES


@pytest.mark.skipif(not shutil.which("appstreamcli"), reason="needs appstreamcli")
def test_the_appstream_data_is_valid():
    path = tools.write(Path(f"{IDENTIFIER}.metainfo.xml"), descriptions.appstream())
    done = subprocess.run(["appstreamcli", "validate", "--no-net", path], capture_output=True, text=True)
    # AppStream 1.0 also wants a homepage, which the project does not have.
    faults = [line for line in done.stdout.splitlines() if line.startswith(("E:", "W:"))]
    assert "Validation" in done.stdout, faults
    assert all("url-homepage-missing" in line for line in faults), faults


def info_plist():
    return plistlib.loads(plistlib.dumps(descriptions.info_plist()))


def mac_ranks():
    return {
        suffix: kind["LSHandlerRank"]
        for kind in info_plist()["CFBundleDocumentTypes"]
        for suffix in kind["CFBundleTypeExtensions"]
    }


def test_the_mac_app_claims_checkpoints_only():
    assert set(mac_ranks()) == {"pth", "pt", "ckpt", "pdparams", "pdopt", "pdema", "safetensors"}


def test_the_mac_app_yields_pth_to_any_other_app():
    assert mac_ranks()["pth"] == "Alternate"


def test_the_mac_app_has_our_version():
    assert info_plist()["CFBundleShortVersionString"] == __version__


@pytest.mark.parametrize(
    "spelling",
    ["PySide6/{}.abi3.so", "PySide6/{}.pyd", "PySide6/Qt/lib/{0}.framework/Versions/A/{0}"],
)
def test_builds_keep_the_qt_modules_that_the_window_uses_and_no_others(spelling):
    used = [*_QT_MODULES, "QtNetwork"]
    modules = [*used, "QtQuick", "QtSvgWidgets"]
    assert [name for name in modules if contents.is_wanted(PurePath(spelling.format(name)))] == used


def test_a_step_is_repeated_only_after_a_change_or_a_failure():
    source, made = tools.write(Path("source"), "one"), Path("made").absolute()

    def build(fail=False):
        with tools.made_from(made, source) as stale:
            made.mkdir(exist_ok=not stale)
            if fail:
                raise RuntimeError
        return stale

    assert [build(), build()] == [True, False]
    source.write_text("two")
    with pytest.raises(RuntimeError):
        build(fail=True)
    assert [build(), build()] == [True, False]
