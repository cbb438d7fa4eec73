"""Files that a pickle holds as bytes, as skorch and Ray save a model."""

import pickle
import re
from dataclasses import replace

from explorer.core import tree
from explorer.core.account import Unread
from explorer.core.checkpoint import Checkpoint
from explorer.core.files import Embedded
from explorer.core.objects import CONTENT, NestedFile, Record, nested_file
from explorer.core.tensor import Storage
from explorer.formats import detect
from explorer.formats.containers import opening
from explorer.formats.containers.members import Members, attempt, framework_of
from explorer.formats.pickles.payloads import LAZY_FROM, Payload
from explorer.formats.pytorch.reader import is_legacy

# Any bytes can start with a pickle's two. A real one goes on with a frame, a container or a class.
_CHANCE_START = re.compile(rb"\x80[\x02-\x05][^\x95}\]()c\x8a\x8cXB]")


def read_nested(payload: Payload) -> Record | None:
    """None for bytes that are no file of ours."""
    head, outer = payload.head(detect.HEAD_BYTES), opening.current()
    if detect.reader_for(head) is None or _CHANCE_START.match(head):
        return None
    # Plain pickle saves each torch storage as a legacy file, so those may be any number.
    if not is_legacy(head):
        outer.allowance.nested_files -= 1
        if outer.allowance.nested_files < 0:
            outer.has_too_many_nested = True
            return None
    source, path = payload.decoded(), outer.file.path
    found = attempt(Embedded(source, path.parent / f"{path.name} (nested file)"))
    if isinstance(found, Checkpoint):
        record = Record(NestedFile(source, payload.mutable, found), (), {CONTENT: found.root})
        if type(found.root) is not Storage:
            outer.nested[record] = None
        return record
    # The bytes of a short array come here too.
    if found is None or source.size < LAZY_FROM:
        return None
    record = Record(NestedFile(source, payload.mutable, None), (Payload(source, pickle.BINBYTES[0]),), {})
    outer.nested[record] = found
    return record


def with_account_of_nested(checkpoint: Checkpoint, opened: opening.Opening) -> Checkpoint:
    paths = {value: path for path, value in checkpoint.index.mappings if nested_file(value)}
    members = Members()
    for record, unread in opened.nested.items():
        path, nested = paths.get(record) or "a nested file", nested_file(record)
        if unread:
            members.unread.append(unread._replace(name=path))
        elif nested and nested.checkpoint:
            members.add(tree.join(path, CONTENT), nested.checkpoint)
    if opened.has_too_many_nested:
        reason = f"Only the first {opening.MAX_NESTED_FILES:,} files that it holds as bytes are read."
        members.unread.append(Unread("further nested files", reason))
    if checkpoint.format.framework is None and (framework := framework_of(members.found.values())):
        checkpoint = replace(checkpoint, format=checkpoint.format._replace(framework=framework))
    members.side_data = [one._replace(carried=True) for one in members.side_data]
    members.unread = [one._replace(carried=True) for one in members.unread]
    return members.accounted_in(checkpoint)


def nested_paths(index: tree.Index) -> list[str]:
    """Of the nodes that a framework loads as bytes."""
    return [path for path, value in index.mappings if nested_file(value)]
