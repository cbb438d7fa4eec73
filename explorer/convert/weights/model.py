"""One framework's view of a model: its layers, and what its file says about them."""

from collections.abc import Mapping
from typing import NamedTuple

from explorer.convert.weights.internal_names import goes_by_internal_names, layer_key
from explorer.convert.weights.layers import Module, modules_of
from explorer.core.objects import fields_of
from explorer.training.weights.state_dict import StateDict
from explorer.training.weights.wrappers import unwrapped


class Origin(NamedTuple):
    """A model as its file has it. Dropping and renaming must not lose what that shows."""

    model: StateDict
    # The key that each weight had there, by the key that it has now.
    keys: Mapping[str, str]
    # The class of each layer, where a saved program states it.
    classes: Mapping[str, str] = {}


class Side:
    def __init__(self, model: StateDict, is_paddle: bool, origin: Origin | None = None) -> None:
        origin = origin or Origin(model, {})
        self.model = model
        self.internal_names = dict(model.paddle_names)
        # For weights that go by internal names: the key that a layer would give each.
        self.layer_keys: dict[str, str] = {}
        if is_paddle and goes_by_internal_names(origin.model):
            for key, tensor in model.tensors.items():
                self.internal_names[key] = origin.keys.get(key, key)
                self.layer_keys[key] = layer_key(key, self.internal_names[key], len(tensor.shape))
        self.modules = modules_of(model.tensors, self.layer_keys)
        if origin.keys:
            for module in self.modules.values():
                _recall(module, origin)
        classes = {name: one.class_name for name, one in origin.model.modules.items()} or origin.classes
        self._classes = {unwrapped(name, True): stated for name, stated in classes.items()}

    def class_of(self, module: Module) -> str:
        return self._classes.get(unwrapped(module.names[0], True), "")

    def internal_name(self, module: Module, leaf: str) -> str:
        return self.internal_names.get(module.keys.get(leaf, ""), "")

    def version(self, module: Module) -> object:
        return (fields_of((self.model.metadata or {}).get(module.name)) or {}).get("version")


def _recall(module: Module, origin: Origin) -> None:
    key = next(iter(module.keys.values()))
    leaf, old = key.removeprefix(module.name).lstrip("."), origin.keys.get(key, key)
    former = Module(old.removesuffix(leaf).rstrip(".") if old.endswith(leaf) else old.rpartition(".")[0])
    if unwrapped(old) != unwrapped(key):
        module.former_name = unwrapped(former.name, True)
    if bias := origin.model.tensors.get(former.key("bias")):
        module.former_bias = bias.shape
