"""Files that ship with the package: icons, samples and the verification script."""

from pathlib import Path

_BESIDE_PACKAGE = Path(__file__).parents[2]


def resource(name: str) -> Path:
    installed = Path(__file__).parents[1] / "resources"
    # A checkout keeps them at its top level; a build maps them into the package.
    return (installed if installed.is_dir() else _BESIDE_PACKAGE / "resources") / name
