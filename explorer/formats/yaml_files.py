"""Small YAML files that go with checkpoints. Only plain values are built, never Python objects."""

from dataclasses import replace
from functools import cache
from typing import Any

from explorer.core.account import Unread
from explorer.core.checkpoint import Checkpoint
from explorer.core.errors import Unreadable
from explorer.core.files import File
from explorer.core.messages import tr
from explorer.formats.failures import Damaged, Unsupported
from explorer.formats.spec import Contents, Target, Write

# The parser reads about a megabyte in several seconds.
MAX_YAML_BYTES = 256 << 10


@cache
def _loader() -> Any:
    import yaml

    class PlainLoader(yaml.SafeLoader):
        has_objects = False

        def construct_tag(self, node: yaml.Node) -> str:
            """A loss that was saved as a tensor must not hide the rest of the file."""
            self.has_objects = True
            return f"<{node.tag.rpartition(':')[2]}>"

        def flatten_mapping(self, node: yaml.MappingNode) -> None:
            """Merge keys are not followed: a few lines of them unfold into billions of entries."""

    PlainLoader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)
    PlainLoader.add_constructor(None, PlainLoader.construct_tag)
    return PlainLoader


def read_yaml(file: File) -> Checkpoint:
    """Its root is a dict."""
    import yaml

    name = file.path.name
    if file.size > MAX_YAML_BYTES:
        raise Unsupported(tr("{name} is YAML of more than 256 KiB, which is not read.", name=name))
    if not file.size:
        raise Unreadable(tr("{name} is empty.", name=name))
    try:
        loader = _loader()(bytes(file.read(0, file.size)))
        root = loader.get_single_data()
    except (yaml.YAMLError, ValueError, LookupError, AttributeError, RecursionError) as error:
        cause = getattr(error, "problem", None) or getattr(error, "reason", None) or str(error)[:200]
        raise Damaged(tr("{name} is not valid YAML: {cause}.", name=name, cause=cause)) from None
    if not isinstance(root, dict):
        raise Damaged(tr("{name} does not hold keys with values.", name=name))
    checkpoint = Checkpoint.of(file, YAML.identity, root)
    if not loader.has_objects:
        return checkpoint
    reason = tr("The tree shows only the names of their classes.")
    return replace(checkpoint, unread=(Unread(tr("its Python objects"), reason, content=file),))


def _write_yaml(contents: Contents, write: Write) -> None:
    import yaml

    write(yaml.safe_dump(contents.root, sort_keys=False, encoding="utf-8"))


YAML = Target(name="yaml", title="YAML", write=_write_yaml, holds="other")
