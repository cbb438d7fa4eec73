"""The .pt2 archives of `torch.export.save`. The program is side data; the weights become a state_dict."""

import re
from typing import Any

from explorer.core.account import SideData, Unread
from explorer.core.checkpoint import Checkpoint
from explorer.core.dtypes import DTYPES, DType
from explorer.core.files import File
from explorer.core.messages import tr
from explorer.core.objects import Ordered
from explorer.core.tensor import Storage, StoredTensor
from explorer.formats.failures import Unsupported
from explorer.formats.json_files import read_json
from explorer.formats.nesting import context
from explorer.formats.nesting.members import Members, member_of
from explorer.formats.pickles.arrays import swapped
from explorer.formats.pickles.names import named
from explorer.formats.pytorch import encoded
from explorer.formats.pytorch.records import Records
from explorer.formats.pytorch.specs import EARLY_PROGRAM, TORCH_EXPORT, exported_folders
from explorer.formats.zip.archive import Listing

# By their numbers in torch.export's ScalarType.
_DTYPES = {
    **dict(enumerate(("uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64"), 1)),
    **dict(enumerate(("complex32", "complex64", "complex128", "bool", "bfloat16"), 9)),
    **dict(enumerate(("uint16", "float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz"), 28)),
    **dict(enumerate(("float8_e8m0fnu", "uint32", "uint64"), 33)),
}
_PROGRAM = re.compile(r"models/([^/]+)\.json")
_SAMPLE_INPUTS = ("data/sample_inputs/", "serialized_example_inputs.")


def read_exported(file: File, listing: Listing) -> Checkpoint:
    """The root is the state_dict, with any constants beside it. Several programs lie under their names."""
    records = Records(file, listing.members, exported_folders(listing)[0])
    archive = _ExportedArchive(records)
    programs = [match[1] for match in map(_PROGRAM.fullmatch, records.left) if match]
    if records.has(EARLY_PROGRAM):
        models = {"model": archive.early_model()}
    else:
        models = {name: archive.model(name) for name in programs}
    root = next(iter(models.values())) if len(models) == 1 else models
    return archive.finished(root)


class _ExportedArchive:
    def __init__(self, records: Records) -> None:
        self.records = records
        self._members = Members()
        self._storages: dict[str, Storage] = {}

    def model(self, name: str) -> Any:
        return _joined(self._part("weights", name), self._part("constants", name))

    def early_model(self) -> Any:
        parts = []
        for stem in ("serialized_state_dict", "serialized_constants"):
            ending = ".json" if self.records.has(f"{stem}.json") else ".pt"
            parts.append(self._saved(stem + ending))
        return _joined(*parts)

    def _part(self, kind: str, model: str) -> Any:
        folder = f"data/{kind}/"
        if self.records.has(f"{folder}{model}.pt"):  # torch 2.8 saves each part as one file
            return self._saved(f"{folder}{model}.pt")
        listing = self._file(f"{folder}{model}_{kind}_config.json")
        listing.verify()
        entries = read_json(listing).root["config"]
        return Ordered({key: self._value(folder, key, entry) for key, entry in entries.items()})

    def _value(self, folder: str, key: str, entry: Any) -> Any:
        name, described = folder + entry["path_name"], entry["tensor_meta"]
        if entry["use_pickle"]:
            return self._saved(name)
        if described["dtype"] not in _DTYPES:
            raise Unsupported(
                tr(
                    "{file} holds {key} in a dtype that cannot be read. Load it with torch.export.load, and "
                    "save its state_dict.",
                    file=self.records.file.path.name,
                    key=key,
                )
            )
        dtype = DTYPES[_DTYPES[described["dtype"]]]
        shape, strides = (tuple(one["as_int"] for one in described[part]) for part in ("sizes", "strides"))
        if name not in self._storages:
            self._storages[name] = self._storage(name, dtype, described["device"])
        storage = self._storages[name]
        if not storage.nbytes and 0 not in shape:  # a fake or meta tensor
            return encoded.meta(named("torch", dtype.name), shape, strides, False)
        return StoredTensor(storage, dtype, shape, strides, described["storage_offset"]["as_int"]).checked()

    def _storage(self, name: str, dtype: DType, device: dict[str, Any]) -> Storage:
        record = self.records.take(name)
        source = swapped(record, dtype) if self.records.is_big_endian else record
        tag = str(device["type"]) if device["index"] is None else f"{device['type']}:{device['index']}"
        is_typed = dtype.torch_storage and not record.size % dtype.size
        return Storage(source, record.size, dtype if is_typed else None, tag)

    def _file(self, name: str) -> File:
        return member_of(self.records.file, name, self.records.take(name))

    def _saved(self, name: str) -> Any:
        file = self._file(name)
        if not file.size:
            return Ordered()
        saved = context.current().read_file(file, None)
        if saved.cut_short:
            raise ValueError(tr("its record {name} is cut short", name=name))
        self._members.add(name, saved)
        return saved.root

    def finished(self, root: Any) -> Checkpoint:
        left, members = self.records.left, self._members
        names: set[str] = set()
        for name in list(left):
            if name.startswith(_SAMPLE_INPUTS):
                # They are no weights, but torch.export.load unpickles them.
                samples = Members()
                saved = samples.read(name, self._file(name)) if left[name].size else None
                names.update(saved.names if saved else ())
                members.unread += samples.unread
                members.side_data.append(SideData(name, self.records.take(name)))
            elif name.startswith(("data/weights/", "data/constants/")) or name.endswith(".so"):
                reason = tr(
                    "{name} may hold weights, but no exported program in the archive lists them.", name=name
                )
                members.unread.append(Unread(name, reason, content=self.records.take(name)))
        checkpoint = Checkpoint.of(self.records.file, TORCH_EXPORT.identity, root, names=names)
        return self.records.accounted_in(members.accounted_in(checkpoint))


def _joined(weights: Any, constants: Any) -> Any:
    return {"state_dict": weights, "constants": dict(constants)} if constants else weights
