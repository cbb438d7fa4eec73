"""Imports timm and PaddleNLP beside transformers, though each needs packages that the others cannot bear."""

import sys
from functools import cache
from importlib import import_module
from unittest import mock

from tests.training.trainers import paddle_libraries


def _imported(module, stood_in):
    """The stand-ins are seen by that module alone."""

    def unload():
        names = [name for name in sys.modules if name.partition(".")[0] in stood_in]
        return {name: sys.modules.pop(name) for name in names}

    real, finders = unload(), [paddle_libraries.StandIns(), *sys.meta_path]
    with mock.patch.object(paddle_libraries, "UNUSED", stood_in), mock.patch("sys.meta_path", finders):
        imported = import_module(module)
    unload()
    sys.modules.update(real)
    return imported


@cache
def paddlenlp_models():
    return _imported("paddlenlp.transformers", paddle_libraries.UNUSED)


@cache
def timm_models():
    return _imported("timm.models", ["torchvision", "timm.data"])
