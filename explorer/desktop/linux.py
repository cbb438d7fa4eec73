"""The desktop entry and MIME types of a freedesktop.org desktop, and installing them for one user."""

import os
import re
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from explorer.core.errors import CheckpointError
from explorer.core.languages import translations_of
from explorer.core.messages import joined, tr
from explorer.core.resources import resource
from explorer.desktop.file_types import FILE_TYPES, NAME, SUMMARY, TITLE, Signature

_ENTRY = f"applications/{NAME}.desktop"
# Above the zip signature's 40 to 60, and below the 80 at which content overrules a file's name.
_PRIORITY = "70"


class _Indexer(NamedTuple):
    """A program that has to be run on a data folder's subfolder after a change there."""

    program: str
    folder: str
    package: str


_INDEXERS = (
    _Indexer("update-mime-database", folder="mime", package="shared-mime-info"),
    _Indexer("update-desktop-database", folder="applications", package="desktop-file-utils"),
)


def shared_files(program: str) -> dict[str, bytes]:
    """What goes into a data folder such as /usr/share, by path."""
    return {
        _ENTRY: os.fsencode(_desktop_entry(program)),
        f"mime/packages/{NAME}.xml": _mime_types(),
        f"icons/hicolor/scalable/apps/{NAME}.svg": resource("icons/app.svg").read_bytes(),
    }


def _as_command(program: str) -> str:
    """The program's path, quoted for a desktop entry's Exec key. Not translated: it is a command."""
    word = program.replace("%", "%%")
    if re.search(r"[^\w/.+-]", word):
        word = '"' + re.sub(r'["`$\\]', r"\\\g<0>", word) + '"'
    # GLib looks for the program before it turns %% back into %, and would not find it.
    return f"env {word}" if "%" in program else word


def _desktop_entry(program: str) -> str:
    """Not translated: the desktop reads it."""
    keys = {
        "Type": "Application",
        "Name": TITLE,
        "Comment": SUMMARY,
        **{f"Comment[{language}]": words for language, words in translations_of(SUMMARY).items()},
        "TryExec": program,
        "Exec": f"{_as_command(program)} %F",
        "Icon": NAME,
        "Terminal": "false",
        "Categories": "Development;",
        "Keywords": "PyTorch;Paddle;safetensors;tensor;weights;optimizer;",
        "MimeType": "".join(f"{kind.mime};" for kind in FILE_TYPES),
        "StartupWMClass": NAME,
    }
    escapes = str.maketrans({"\\": r"\\", "\n": r"\n"})
    return "[Desktop Entry]\n" + "".join(f"{key}={value.translate(escapes)}\n" for key, value in keys.items())


def _mime_types() -> bytes:
    add = ElementTree.SubElement
    root = ElementTree.Element("mime-info", xmlns="http://www.freedesktop.org/standards/shared-mime-info")
    for kind in FILE_TYPES:
        element = add(root, "mime-type", type=kind.mime)
        add(element, "comment").text = kind.description
        for language, words in translations_of(kind.description).items():
            add(element, "comment", {"xml:lang": language}).text = words
        add(element, "icon", name=NAME)
        for suffix in kind.suffixes:
            add(element, "glob", pattern=f"*{suffix}")
        for signature in kind.signatures:
            _add_match(add(element, "magic", priority=_PRIORITY), signature)
    # A second claim on a suffix makes the desktop look at the content, so text stays text.
    plain = add(root, "mime-type", type="text/plain")
    for kind in FILE_TYPES:
        for suffix in kind.shared:
            add(plain, "glob", pattern=f"*{suffix}")
    ElementTree.indent(root)
    document: bytes = ElementTree.tostring(root, "UTF-8", xml_declaration=True)
    return document + b"\n"


def _add_match(parent: ElementTree.Element, signature: Signature) -> None:
    value = "".join(f"\\x{byte:02x}" for byte in signature.content)
    offset = f"{signature.first}:{signature.last}"
    match = ElementTree.SubElement(parent, "match", type="string", value=value, offset=offset)
    if signature.also:
        _add_match(match, signature.also)


def _data_home() -> Path:
    chosen = Path(os.environ.get("XDG_DATA_HOME", ""))
    return chosen if chosen.is_absolute() else Path.home() / ".local/share"


def register(program: Path) -> list[str]:
    """Returns the suffixes that stay with another program: none, since a user's own choice outranks ours."""
    _require_indexers()
    for name, content in shared_files(str(program)).items():
        path = _data_home() / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    _index()
    return []


def unregister() -> bool:
    """Returns whether anything was registered."""
    paths = (_data_home() / name for name in shared_files(NAME))
    present = [path for path in paths if path.exists()]
    if present:
        _require_indexers()
        for path in present:
            path.unlink()
        _index()
    return bool(present)


def is_registered(program: Path) -> bool:
    entry = _data_home() / _ENTRY
    return entry.is_file() and entry.read_bytes() == os.fsencode(_desktop_entry(str(program)))


def _require_indexers() -> None:
    if missing := [indexer.package for indexer in _INDEXERS if not shutil.which(indexer.program)]:
        # TRANSLATORS: between two items, both of which are needed.
        packages = joined(tr(" and "), missing)
        raise CheckpointError(
            tr("This system cannot index file types. Install {packages}, then try again.", packages=packages)
        )


def _index() -> None:
    for indexer in _INDEXERS:
        folder = _data_home() / indexer.folder
        if not folder.is_dir():
            continue
        done = subprocess.run([indexer.program, folder], capture_output=True, text=True, errors="replace")
        if done.returncode:
            raise CheckpointError(
                tr(
                    "{program} failed on {path}: {output}",
                    program=indexer.program,
                    path=folder,
                    output=done.stderr.strip(),
                )
            )
