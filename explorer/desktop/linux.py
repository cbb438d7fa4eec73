"""The desktop entry and MIME types of a freedesktop.org desktop, and installing them for one user."""

import os
import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

from explorer.core.errors import CheckpointError
from explorer.core.resources import resource
from explorer.desktop.file_types import FILE_TYPES, NAME, SUMMARY, TITLE, Signature

ENTRY = f"applications/{NAME}.desktop"
# Above the zip signature's 40 to 60, and below the 80 at which content overrules a file's name.
_PRIORITY = "70"
_INDEXERS = (
    ("update-mime-database", "mime", "shared-mime-info"),
    ("update-desktop-database", "applications", "desktop-file-utils"),
)


def shared_files(program: str) -> dict[str, bytes]:
    """What goes into a data folder such as /usr/share, by path."""
    return {
        ENTRY: os.fsencode(_desktop_entry(program)),
        f"mime/packages/{NAME}.xml": _mime_types(),
        f"icons/hicolor/scalable/apps/{NAME}.svg": resource("icons/app.svg").read_bytes(),
    }


def _desktop_entry(program: str) -> str:
    word = program.replace("%", "%%")
    if re.search(r"[^\w/.+-]", word):
        word = '"' + re.sub(r'["`$\\]', r"\\\g<0>", word) + '"'
    # GLib looks for the program before it turns %% back into %, and would not find it.
    command = f"env {word}" if "%" in program else word
    keys = {
        "Type": "Application",
        "Name": TITLE,
        "Comment": SUMMARY,
        "TryExec": program,
        "Exec": f"{command} %F",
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
        add(element, "icon", name=NAME)
        for suffix in kind.suffixes:
            add(element, "glob", pattern=f"*{suffix}")
        for signature in kind.signatures:
            _add_match(add(element, "magic", priority=_PRIORITY), signature)
    # A second claim on a suffix makes the desktop look at the content, so text stays text.
    plain = add(root, "mime-type", type="text/plain")
    for suffix in (suffix for kind in FILE_TYPES for suffix in kind.shared):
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
    """The suffixes that stay with another program: none, as a user's own choice outranks ours anyway."""
    _require_indexers()
    for name, content in shared_files(str(program)).items():
        path = _data_home() / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    _index()
    return []


def unregister() -> bool:
    present = [path for name in shared_files(NAME) if (path := _data_home() / name).exists()]
    if present:
        _require_indexers()
        for path in present:
            path.unlink()
        _index()
    return bool(present)


def is_registered(program: Path) -> bool:
    entry = _data_home() / ENTRY
    return entry.is_file() and entry.read_bytes() == os.fsencode(_desktop_entry(str(program)))


def _require_indexers() -> None:
    if missing := [package for tool, _, package in _INDEXERS if not shutil.which(tool)]:
        raise CheckpointError(
            f"This system cannot index file types. Install {' and '.join(missing)}, then try again."
        )


def _index() -> None:
    for tool, folder, _ in _INDEXERS:
        if (path := _data_home() / folder).is_dir():
            done = subprocess.run([tool, path], capture_output=True, text=True, errors="replace")
            if done.returncode:
                raise CheckpointError(f"{tool} failed on {path}: {done.stderr.strip()}")
