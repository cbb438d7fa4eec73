"""Inert stand-ins for what a pickle names. They record how an object was made and do nothing else."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

NO_STATE: Any = object()

_PYTHON_2_MODULES = {"__builtin__": "builtins", "copy_reg": "copyreg"}
# Makers that take an object's content as an argument, and which one.
_FILLED_BY_ARGUMENT = {
    "collections.Counter": -1,
    "copyreg._reconstructor": -1,
    "torch.fx.graph_module.reduce_graph_module": 0,
}


class Global(type):
    """A class or function that a pickle names. It is never imported.

    Each is a class itself, because the unpickler's NEWOBJ instruction takes nothing else.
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
        return cls("Global", (), {**members, "__new__": _record_new, "__slots__": ()})

    def __call__(cls, *args: Any) -> Any:
        built = cls.build(*args) if cls.build else NotImplemented
        return Record(cls, args) if built is NotImplemented else built

    def __setstate__(cls, state: object) -> None:
        raise ValueError(f"it tries to alter {cls.qualified}")

    def __repr__(cls) -> str:
        return cls.qualified


def _record_new(maker: Global, /, *args: Any, **kwargs: Any) -> Any:
    built = maker.build_new(*args) if maker.build_new and not kwargs else NotImplemented
    return Record(maker, args, by_new=True, kwargs=kwargs or None) if built is NotImplemented else built


class Record:
    """An object of a class that we do not build: its maker, arguments, state and added items."""

    __slots__ = ("args", "by_new", "entries", "items", "kwargs", "maker", "state")

    def __init__(
        self,
        maker: Global | Record,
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

    @property
    def class_name(self) -> str:
        maker = self.maker
        if not isinstance(maker, Global):
            return "object"
        if maker.qualified == "copyreg._reconstructor" and self.args and isinstance(self.args[0], Global):
            maker = self.args[0]
        return maker.qualified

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
        if self.state is not NO_STATE:
            raise ValueError(f"it sets the state of a {self.class_name} twice")
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        if self.entries is None:
            self.entries = {}
        self.entries[key] = value

    def extend(self, items: list[Any]) -> None:
        if self.items is None:
            self.items = []
        self.items.extend(items)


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


def fields_of(value: object) -> dict[Any, Any] | None:
    """The real dict behind a dict or an inert object; changing it changes the value."""
    if isinstance(value, dict):
        return value
    return value.fields if type(value) is Record else None
