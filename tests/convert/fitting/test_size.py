"""Fusing a model of 3 GB takes little memory, and about as long as converting it."""

import json
import subprocess
import sys
import time
from math import prod
from pathlib import Path

import pytest

pytestmark = [pytest.mark.large, pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")]

WIDTH, INNER, SHARED, WORDS, BLOCKS = 4096, 14336, 1024, 32000, 3
EXPORT = """
import re, sys
from explorer.cli.main import run
assert run(sys.argv[1:]) == 0
print(re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1])
"""


def save_zeros(path, layers, tag):
    """As a file with holes, which takes no room."""
    turn = -1 if tag == "pd" else 1
    shapes = {"model.embed_tokens.weight": (WORDS, WIDTH)}
    shapes |= {
        f"model.layers.{at}.{name}.weight": layers[name][::turn] for at in range(BLOCKS) for name in layers
    }
    header, end = {"__metadata__": {"format": tag}}, 0
    for key, shape in shapes.items():
        header[key] = {"dtype": "F32", "shape": shape, "data_offsets": [end, end := end + 4 * prod(shape)]}
    encoded = json.dumps(header).encode()
    with Path(path).open("wb") as file:
        file.write(len(encoded).to_bytes(8, "little") + encoded)
        file.truncate(file.tell() + end)


def measured(*words):
    """Seconds and MiB."""
    started = time.monotonic()
    command = [sys.executable, "-c", EXPORT, "export", *words, "--force"]
    said = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    Path(words[2]).unlink()
    return time.monotonic() - started, int(said.split()[-1]) / 1024


@pytest.mark.parametrize("direction", ["fuse", "split"])
def test_three_gigabytes_fit_in_little_memory_at_the_speed_of_a_conversion(direction):
    common = {"self_attn.o_proj": (WIDTH, WIDTH), "mlp.down_proj": (WIDTH, INNER)}
    apart = {f"self_attn.{name}_proj": (WIDTH if name == "q" else SHARED, WIDTH) for name in "qkv"}
    apart |= dict.fromkeys(("mlp.gate_proj", "mlp.up_proj"), (INNER, WIDTH))
    save_zeros("apart.safetensors", apart | common, "pt")
    fused = {"self_attn.qkv_proj": (WIDTH + 2 * SHARED, WIDTH), "mlp.gate_up_proj": (2 * INNER, WIDTH)}
    save_zeros("fused.safetensors", fused | common, "pd")
    source, like, out, qkv = {
        "fuse": ("apart.safetensors", "fused.safetensors", "out.pdparams", "separate:interleaved"),
        "split": ("fused.safetensors", "apart.safetensors", "out.pth", "interleaved:separate"),
    }[direction]
    plain, _ = measured(source, "-o", out)
    seconds, memory = measured(source, "-o", out, "--like", like, "--qkv", qkv, "--heads", "32,8")
    print(f"{direction}: {seconds:.1f} s and {memory:.0f} MiB; a plain conversion takes {plain:.1f} s")
    assert memory < 256
    assert seconds < 2 * plain
