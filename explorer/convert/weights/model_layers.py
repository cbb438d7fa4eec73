"""A model's weights grouped into layers, with what its file says about each layer."""

from collections.abc import Mapping

from explorer.convert.weights.internal_names import goes_by_internal_names, layer_key
from explorer.convert.weights.layers import Layer, key_in, layers_of
from explorer.core.objects import fields_of
from explorer.training.weights.state_dict import StateDict
from explorer.training.weights.wrappers import unwrapped


class ModelLayers:
    def __init__(
        self,
        weights: StateDict,
        is_paddle: bool,
        classes: Mapping[str, str] = {},
        original: StateDict | None = None,
        original_keys: Mapping[str, str] = {},
    ) -> None:
        """`classes` has the class of each layer, where a saved program states it.

        Dropping and renaming must not lose what the file shows. So `original` is the model as its file has
        it, and `original_keys` has the key that each of `weights` had there.
        """
        original = original or weights
        self.weights = weights
        self._internal_names = dict(weights.paddle_names)
        # For weights that go by internal names: the key that a layer would give each.
        self.layer_keys: dict[str, str] = {}
        if is_paddle and goes_by_internal_names(original):
            for key, tensor in weights.tensors.items():
                self._internal_names[key] = original_keys.get(key, key)
                self.layer_keys[key] = layer_key(key, self._internal_names[key], len(tensor.shape))
        self.layers = layers_of(weights.tensors, self.layer_keys)
        if original_keys:
            for layer in self.layers.values():
                _recall(layer, original, original_keys)
        pickled = {name: module.class_name for name, module in original.modules.items()}
        self._classes = {unwrapped(name, True): stated for name, stated in (pickled or classes).items()}

    def class_of(self, layer: Layer) -> str:
        return self._classes.get(unwrapped(layer.names[0], True), "")

    def internal_name(self, layer: Layer, leaf: str) -> str:
        return self._internal_names.get(layer.keys.get(leaf, ""), "")

    def version(self, layer: Layer) -> object:
        """The number that torch saves for each module's class."""
        entry = (self.weights.metadata or {}).get(layer.name)
        return (fields_of(entry) or {}).get("version")


def _recall(layer: Layer, original: StateDict, original_keys: Mapping[str, str]) -> None:
    """Give the layer the name and the bias that it had in its file."""
    key = next(iter(layer.keys.values()))
    leaf = key.removeprefix(layer.name).lstrip(".")
    old_key = original_keys.get(key, key)
    old_name = (
        old_key.removesuffix(leaf).rstrip(".") if old_key.endswith(leaf) else old_key.rpartition(".")[0]
    )
    if unwrapped(old_key) != unwrapped(key):
        layer.former_name = unwrapped(old_name, True)
    if bias := original.tensors.get(key_in(old_name, "bias")):
        layer.former_bias = bias.shape
