"""A quantized model opens from a web server."""

import os
import threading

from safetensors.torch import save_file

import explorer
from tests.formats.quantized.layouts import four_bit, in_layer
from tests.servers.web import serving


def test_the_settings_of_4_bit_weights_are_asked_for_together():
    layers = [in_layer(four_bit((256, 128))[0], f"layers.{number}") for number in range(4)]
    save_file({key: value for layer in layers for key, value in layer.items()}, "model.safetensors")
    os.utime("model.safetensors", (0, 0))
    asked, together = [], threading.Barrier(len(layers), timeout=10)

    def wait_for_the_others(name):
        asked.append(name)
        if len(asked) > 1:  # the first is for the header
            together.wait()

    with serving() as server:
        server.rule = wait_for_the_others
        with explorer.open(f"{server.url}/model.safetensors") as opened:
            assert opened["layers.3.weight"].shape == (256, 128)
    assert not together.broken
