"""Inert stand-ins for what a pickle names. They record how an object was made and do nothing else."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from explorer.core.messages import tr
from explorer.core.source import ByteSource

NO_STATE: Any = object()

_PYTHON_2_MODULES = {"__builtin__": "builtins", "copy_reg": "copyreg"}
# Makers that take an object's content as an argument, and which one.
_FILLED_BY_ARGUMENT = {
    "collections.Counter": -1,
    "copyreg._reconstructor": -1,
    "torch.fx.graph_module.reduce_graph_module": 0,
    "torch.fx.graph_module.reduce_package_graph_module": 0,
}
# The functions with which dill and cloudpickle make a class that cannot be imported.
_CLASS_MAKERS = ("_create_type", "_make_skeleton_class")
# The key under which a nested file's tree lies.
CONTENT = "content"


class Global(type):
    """A class or function that a pickle names. It is never imported.

    Each is a class itself, so that the unpickler can tell an instance of Python 2's classes from a call.
    """

    module: str
    name: str
    qualified: str
    build: Callable[..., Any] | None
    build_new: Callable[..., Any] | None

    @classmethod
    def named(cls, module: str, name: str) -> Global:
        qualified = f"{_PYTHON_2_MODULES.get(module, module)}.{name}"
        members = {"module": module, "name": name, "qualified": qualified, "build": None, "build_new": None}
        return cls("Global", (), {**members, "__new__": new_object, "__slots__": ()})

    def __call__(cls, *args: Any) -> Any:
        built = cls.build(*args) if cls.build else NotImplemented
        return Record(cls, args) if built is NotImplemented else built

    def __setstate__(cls, state: object) -> None:
        raise ValueError(tr("it tries to alter {name}", name=cls.qualified))

    def __repr__(cls) -> str:
        return cls.qualified


def new_object(maker: Global | Record, /, *args: Any, **kwargs: Any) -> Any:
    """What stands for `maker.__new__(maker, ...)`."""
    build = maker.build_new if isinstance(maker, Global) and not kwargs else None
    built = build(*args) if build else NotImplemented
    return Record(maker, args, by_new=True, kwargs=kwargs or None) if built is NotImplemented else built


class Record:
    """An object of a class that we do not build: its maker, arguments, state and added items."""

    __slots__ = ("args", "by_new", "completions", "entries", "items", "kwargs", "maker", "state")

    def __init__(
        self,
        maker: Global | Record | NestedFile,
        args: tuple[Any, ...],
        state: Any = NO_STATE,
        by_new: bool = False,
        kwargs: dict[str, Any] | None = None,
    ) -> None:
        self.maker = maker
        self.args = args
        self.state = state
        self.by_new = by_new
        self.kwargs = kwargs
        self.items: list[Any] | None = None
        self.entries: dict[Any, Any] | None = None
        # Calls that were made for their effect on it, as when a function is given its closure.
        self.completions: list[Record] | None = None

    @property
    def class_name(self) -> str:
        maker = self.maker
        if isinstance(maker, NestedFile):
            return "nested file"
        if isinstance(maker, Record):
            return maker.defined_name or "object"
        if maker.qualified == "copyreg._reconstructor" and self.args and isinstance(self.args[0], Global):
            maker = self.args[0]
        return maker.qualified

    @property
    def defined_name(self) -> str | None:
        """The name of the class that this is, if it is one that the pickle holds with its code."""
        match self.maker, self.args:
            case Global(name=function), (_, str(name), tuple(), dict(members), *_) if (
                function in _CLASS_MAKERS
            ):
                module = members.get("__module__")
                return f"{module}.{name}" if type(module) is str else name
        return None

    @property
    def fields(self) -> dict[Any, Any] | None:
        """The dict that holds this object's content: its entries if it is dict-like, else its attributes."""
        if self.entries is not None:
            return self.entries
        if self.args and type(self.maker) is Global and self.maker.qualified in _FILLED_BY_ARGUMENT:
            argument = self.args[_FILLED_BY_ARGUMENT[self.maker.qualified]]
            if isinstance(argument, dict):
                return argument
        state = self.state
        if type(state) is tuple and len(state) == 2 and state[0] is None:  # a class with __slots__
            state = state[1]
        return state if isinstance(state, dict) else None

    def __repr__(self) -> str:
        return f"<inert {self.class_name}>"

    # The unpickler calls the methods below.

    def __call__(self, *args: Any) -> Record:
        return Record(self, args)

    def __setstate__(self, state: Any) -> None:
        # An object that its own arguments refer to is given its state twice, and the second stands.
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        if self.entries is None:
            self.entries = {}
        self.entries[key] = value

    def extend(self, items: list[Any]) -> None:
        if self.items is None:
            self.items = []
        self.items.extend(items)


class NestedFile:
    """The maker of a record that stands for a whole file, which a pickle holds as bytes.

    The record's one field is CONTENT, the file's tree. If the file could not be read, it has none.
    """

    __slots__ = ("checkpoint", "mutable", "source")

    def __init__(self, source: ByteSource, mutable: bool, checkpoint: Any) -> None:
        self.source = source
        # Whether it was a bytearray.
        self.mutable = mutable
        # The file as a Checkpoint, or None.
        self.checkpoint = checkpoint


def nested_file(value: object) -> NestedFile | None:
    return value.maker if type(value) is Record and type(value.maker) is NestedFile else None


class Ordered(dict[Any, Any]):
    """An OrderedDict. Its attributes, such as a state_dict's `_metadata`, are held apart in `state`."""

    state: Any = NO_STATE

    def __setstate__(self, state: Any) -> None:
        self.state = state

    @property
    def metadata(self) -> dict[Any, Any] | None:
        found = self.state.get("_metadata") if isinstance(self.state, dict) else None
        return found if isinstance(found, dict) else None


class Opaque:
    """Something in a file that is only named, not read, and so cannot be written back."""

    def __init__(self, description: str) -> None:
        self.description = description

    def __repr__(self) -> str:
        return self.description

    def __eq__(self, other: object) -> bool:
        """As far as the tree shows. The bytes are among the checkpoint's side data or unread parts."""
        return isinstance(other, Opaque) and other.description == self.description

    def __hash__(self) -> int:
        return hash(self.description)


def fields_of(value: object) -> dict[Any, Any] | None:
    """The real dict behind a dict or an inert object; changing it changes the value."""
    if isinstance(value, dict):
        return value
    return value.fields if type(value) is Record else None


def section(fields: Any, *keys: str) -> dict[Any, Any]:
    """The dict at these keys. It is empty if there is none."""
    for key in keys:
        fields = (fields_of(fields) or {}).get(key)
    return fields_of(fields) or {}
