"""The files beside a stream of tensors that name them: a program in JSON or protobuf, and the .info file."""

import json
from collections.abc import Callable, Mapping
from contextlib import closing
from typing import NamedTuple

from explorer.core.errors import PastLimit
from explorer.core.files import File
from explorer.core.messages import tr
from explorer.core.paths import Location
from explorer.core.shapes import Shape
from explorer.formats.failures import parsing
from explorer.formats.json_files import MAX_JSON_BYTES
from explorer.formats.paddle.protobuf import saved_variables
from explorer.formats.pickles.reader import load
from explorer.storage.locations import has_file, open_source

# Where a parameter's operation has its name, among its attributes.
_NAME_ATTRIBUTE = 3


class TensorNames(NamedTuple):
    # By internal name. A shape is None where the file does not give it.
    shapes: Mapping[str, Shape | None]
    # The model's own name for each internal one.
    model_names: Mapping[str, str] = {}
    # The classes and functions that its pickle names.
    pickled_names: frozenset[str] = frozenset()


class NamingFile(NamedTuple):
    path: Location
    # What it is called in a comparison.
    role: str
    parse: Callable[[File], TensorNames]
    # Whether the model cannot be loaded without it.
    needed: bool = True

    def read(self) -> TensorNames:
        with closing(open_source(self.path)) as file, parsing(file):
            if file.size > MAX_JSON_BYTES:
                raise PastLimit(tr("it is a program of more than 256 MiB"))
            return self.parse(file)


def naming_files(path: Location) -> list[NamingFile]:
    """Those that lie beside `path`. Programs go first."""
    folder = path.parent
    files = [
        NamingFile(folder / f"{path.stem}.json", tr("the .json program"), from_json),
        NamingFile(folder / f"{path.stem}.pdmodel", tr("the .pdmodel program"), from_protobuf),
    ]
    if path.name in ("__params__", "params"):
        files.append(NamingFile(folder / "__model__", tr("the __model__ program"), from_protobuf))
    files.append(NamingFile(folder / f"{path.name}.info", tr("the .info file"), _from_info, needed=False))
    return [one for one in files if has_file(one.path)]


def from_json(file: File) -> TensorNames:
    operations = json.loads(file.read(0, file.size))["program"]["regions"][0]["blocks"][0]["ops"]
    # "p" is a parameter. The first of "OA" says whether it is saved, as an RNN's dropout state is not.
    saved = (one for one in operations if one["#"] == "p" and one.get("OA", [])[:1] != [0])
    return TensorNames({str(one["A"][_NAME_ATTRIBUTE]): tuple(one["O"]["TT"]["D"][1]) for one in saved})


def from_protobuf(file: File) -> TensorNames:
    return TensorNames(saved_variables(file.read(0, file.size)))


def _from_info(file: File) -> TensorNames:
    loaded = load(file)
    table = {name: entry for name, entry in loaded.root.items() if type(name) is str}
    names = {name: entry.get("structured_name") for name, entry in table.items()}
    own_names = {name: own for name, own in names.items() if type(own) is str}
    return TensorNames(dict.fromkeys(table), own_names, frozenset(loaded.names))
