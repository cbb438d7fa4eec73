"""Loads exported files with the real framework, and prints the path and hash of every tensor in them.

It runs in a Python of the user's choice, so it uses nothing of Checkpoint Explorer's and no new syntax.
Standard input holds a JSON list of [loader, path]. Exit status 3 means that the framework is missing.
"""

import collections
import ctypes
import hashlib
import json
import pickle
import sys
import types
from concurrent.futures import ThreadPoolExecutor

THREADS = 4


class StandIn:
    """Takes the place of any class or function that the file names, and keeps what it is given."""

    def __new__(cls, *args, **kwargs):
        self = object.__new__(cls)
        self.held = [args, kwargs]
        return self

    def __call__(self, *args):
        return StandIn(self, *args)

    def __setstate__(self, state):
        self.held.append(state)

    def __setitem__(self, key, value):
        self.held.append((key, value))

    def extend(self, items):
        self.held.append(items)

    append = extend


def inert_pickle(torch):
    """A pickle module in which nothing is real but tensors and plain containers."""
    real = {
        ("collections", "OrderedDict"): collections.OrderedDict,
        ("torch._utils", "_rebuild_tensor_v2"): torch._utils._rebuild_tensor_v2,
        ("torch._utils", "_rebuild_tensor_v3"): getattr(torch._utils, "_rebuild_tensor_v3", StandIn),
        ("torch._tensor", "_rebuild_from_type_v2"): lambda rebuild, cls, args, state: rebuild(*args),
        ("torch.storage", "UntypedStorage"): getattr(torch, "UntypedStorage", StandIn),
    }
    # These give a class, which the file may go on to instantiate.
    class_makers = ("getattr", "_create_type", "_create_namedtuple", "_load_type", "_make_skeleton_class")

    class Unpickler(pickle.Unpickler):
        def find_class(self, module, name):
            if module == "torch" and isinstance(vars(torch).get(name), torch.dtype):
                return vars(torch)[name]
            if name in class_makers:
                return lambda *args: type("StandIn", (StandIn,), {})
            return real.get((module, name)) or type("StandIn", (StandIn,), {})

    return types.SimpleNamespace(__name__="inert_pickle", Unpickler=Unpickler)


def load_torch(path, inert):
    import torch

    # An open file, because torch would go by the name's extension.
    with open(path, "rb") as file:  # noqa: PTH123
        if inert:
            return torch, torch.load(file, weights_only=False, pickle_module=inert_pickle(torch))
        return torch, torch.load(file, weights_only=True)


def load(loader, path):
    if loader.startswith("torch"):
        return load_torch(path, inert=loader == "torch-inert")
    if loader == "paddle":
        import paddle

        return paddle, paddle.load(path)
    if loader == "safetensors-torch":
        import torch
        from safetensors.torch import load_file

        return torch, load_file(path)
    if loader == "safetensors-paddle":
        import paddle
        from safetensors.paddle import load_file

        return paddle, load_file(path)
    import numpy

    loaded = numpy.load(path, allow_pickle=False)
    return numpy, dict(loaded) if hasattr(loaded, "files") else loaded


def is_dense_tensor(framework, value):
    if type(value).__module__ == "numpy":
        return hasattr(value, "tobytes")
    if not isinstance(value, getattr(framework, "Tensor", ())):
        return False
    if framework.__name__ == "paddle":
        return True
    return value.layout == framework.strided and not value.is_quantized and not value.is_meta


def digest(framework, value):
    if not isinstance(value, getattr(framework, "Tensor", ())):
        return hashlib.sha256(value.tobytes()).hexdigest()
    if framework.__name__ == "paddle":
        return hashlib.sha256(value.numpy().tobytes()).hexdigest()
    dense = value.detach().cpu().resolve_conj().resolve_neg().contiguous()
    memory = (ctypes.c_char * (dense.numel() * dense.element_size())).from_address(dense.data_ptr())
    return hashlib.sha256(memory).hexdigest()


def hashes(framework, root):
    """[path, hash] for each tensor. The path is None where the way there is not all keys and indexes."""
    found, pending, entered, digests = [], [("", root)], {}, {}
    with ThreadPoolExecutor(THREADS) as pool:
        while pending:
            path, value = pending.pop()
            if is_dense_tensor(framework, value):
                if id(value) not in digests:
                    digests[id(value)] = pool.submit(digest, framework, value)
                found.append((path, digests[id(value)]))
            elif id(value) not in entered:
                entered[id(value)] = value
                pending += reversed(children(path, value))
    return [[path, hashed.result()] for path, hashed in found]


def children(path, value):
    def below(key):
        if path is None or type(key) not in (str, int):
            return None
        return f"{path}/{key}" if path else str(key)

    if isinstance(value, dict):
        return [(below(key), child) for key, child in value.items()] + [(None, key) for key in value]
    if isinstance(value, (list, tuple)):
        return [(below(at), child) for at, child in enumerate(value)]
    if isinstance(value, (set, frozenset)):
        return [(None, child) for child in value]
    return [(None, child) for child in value.held] if isinstance(value, StandIn) else []


def main():
    answer = {"hashes": []}
    for loader, path in json.load(sys.stdin):
        try:
            framework, root = load(loader, path)
        except ModuleNotFoundError as error:
            print(f"{sys.executable} has no {error.name}.", file=sys.stderr)
            sys.exit(3)
        answer["framework"] = f"{framework.__name__} {framework.__version__}"
        answer["hashes"].append(hashes(framework, root))
    print("\n" + json.dumps(answer))


if __name__ == "__main__":
    main()
