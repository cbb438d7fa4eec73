"""Files that a pickle holds as bytes, as skorch and Ray save a model."""

import pickle
from dataclasses import replace

from explorer.core import tree
from explorer.core.account import Unread
from explorer.core.checkpoint import Checkpoint
from explorer.core.files import Embedded
from explorer.core.messages import tr
from explorer.core.objects import CONTENT, NestedFile, Record, nested_file
from explorer.core.tensor import Storage
from explorer.formats.nesting import context
from explorer.formats.nesting.members import Members, attempt, framework_of
from explorer.formats.pickles.opcodes import PROTOCOL_HEADER, compiled
from explorer.formats.pickles.payloads import LAZY_FROM, Payload
from explorer.formats.registry import HEAD_BYTES, sniffed

# Any bytes can start with a pickle's two. A real one goes on with a frame, a container or a class.
_CHANCE_START = PROTOCOL_HEADER + (
    rb"[^<FRAME><EMPTY_DICT><EMPTY_LIST><MARK><EMPTY_TUPLE><GLOBAL>"
    rb"<LONG1><SHORT_BINUNICODE><BINUNICODE><BINBYTES>]"
)
# TRANSLATORS: in brackets after the name of the file that holds it.
_NESTED_FILE = tr("nested file")


def read_nested(payload: Payload) -> Record | None:
    """None for bytes that are no file of ours."""
    head, outer = payload.head(HEAD_BYTES), context.current()
    spec = sniffed(head)
    if spec is None or compiled(_CHANCE_START).match(head):
        return None
    if not spec.nests_without_limit:
        outer.allowance.nested_files -= 1
        if outer.allowance.nested_files < 0:
            outer.has_too_many_nested = True
            return None
    source, path = payload.decoded(), outer.file.path
    found = attempt(Embedded(source, path.parent / f"{path.name} ({_NESTED_FILE})"))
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


def with_account_of_nested(checkpoint: Checkpoint, opened: context.Opening) -> Checkpoint:
    paths = {value: path for path, value in checkpoint.index.mappings if nested_file(value)}
    members = Members()
    for record, unread in opened.nested.items():
        path, nested = paths.get(record) or tr("a nested file"), nested_file(record)
        if unread:
            members.unread.append(unread._replace(name=path))
        elif nested and nested.checkpoint:
            members.add(tree.join(path, CONTENT), nested.checkpoint)
    if opened.has_too_many_nested:
        reason = tr(
            "Only the first {limit:,} files that it holds as bytes are read.", limit=context.MAX_NESTED_FILES
        )
        members.unread.append(Unread(tr("further nested files"), reason))
    if checkpoint.format.framework is None and (framework := framework_of(members.found.values())):
        checkpoint = replace(checkpoint, format=checkpoint.format._replace(framework=framework))
    members.side_data = [one._replace(carried=True) for one in members.side_data]
    members.unread = [one._replace(carried=True) for one in members.unread]
    return members.accounted_in(checkpoint)


def nested_paths(index: tree.Index) -> list[str]:
    """Of the nodes that a framework loads as bytes."""
    return [path for path, value in index.mappings if nested_file(value)]
