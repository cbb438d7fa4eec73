"""Does each job once with a frozen build, on any system. Its files stay in build/smoke to be looked at."""

import json
import os
import shutil
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, field
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import numpy as np

import explorer
from explorer.core.resources import resource
from explorer.desktop.file_types import NAME
from installers import contents
from installers.tools import BUILD, HERE, emptied, remove

FOLDER = "my 模型"
TORCH, EARLIER, PADDLE = "第 2 轮.pth", "第 1 轮.pth", "第 2 轮.pdparams"
_SAMPLES = {TORCH: "epoch_2.pth", EARLIER: "epoch_1.pth", PADDLE: "epoch_2.pdparams"}


def require(holds: object, promise: str) -> None:
    if not holds:
        sys.exit(f"FAILED: {promise}")
    print(f"ok  {promise}", flush=True)


@dataclass
class User:
    """Someone with fresh settings and a folder of checkpoints. `wrapper` starts their programs."""

    name: str
    wrapper: Sequence[str] = ()
    environment: Mapping[str, str] = field(default_factory=lambda: os.environ)

    def __post_init__(self) -> None:
        home = emptied(BUILD / "smoke" / self.name)
        self.folder = emptied(home / FOLDER)
        for name, sample in _SAMPLES.items():
            shutil.copyfile(resource(f"samples/{sample}"), self.folder / name)
        own = {f"XDG_{kind}": str(emptied(home / kind.lower())) for kind in ("CONFIG_HOME", "DATA_HOME")}
        hidden = ("WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
        own["LANGUAGE"] = "en"
        self.environment = {key: value for key, value in self.environment.items() if key not in hidden} | own

    def in_chinese(self) -> "User":
        other = copy(self)
        other.environment = {**self.environment, "LANGUAGE": "zh_CN", "PYTHONIOENCODING": "utf-8"}
        return other

    def start(self, *command: object, **how: Any) -> subprocess.Popen[bytes]:
        words = [*self.wrapper, *map(str, command)]
        return subprocess.Popen(words, cwd=self.folder, env=self.environment, stdin=subprocess.DEVNULL, **how)

    def run(self, *command: object, status: int | None = 0) -> str:
        """What it printed. With a `status`, it must end with that and without a traceback."""
        with self.start(*command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
            try:
                printed, errors = (part.decode(errors="replace") for part in child.communicate(timeout=600))
            finally:
                child.kill()
        if status is not None and (child.returncode != status or "Traceback" in errors):
            sys.exit(f"FAILED with status {child.returncode}: {command}\n{printed}{errors}")
        return printed


def test(user: User, programs: Path, probe: Path | None) -> None:
    ckpt = next(path for path in programs.iterdir() if path.stem == "ckpt")
    _command_line(user, ckpt)
    if probe:
        _window(user.in_chinese(), programs, probe)


def _hashes(info: dict[str, Any]) -> list[str]:
    return [tensor["sha256"] for tensor in info["tensors"]]


def _command_line(user: User, program: Path) -> None:
    ckpt = partial(user.run, program)

    def from_source(name: str) -> dict[str, Any]:
        return explorer.info(explorer.open(user.folder / name), sha256=True)

    require(explorer.__version__ in ckpt("--version").split(), f"ckpt is version {explorer.__version__}")
    require(
        all(word in user.in_chinese().run(program, "--help") for word in ("用法", "检查点")),
        "ckpt speaks Chinese",
    )
    original = from_source(TORCH)
    listed = json.loads(ckpt("info", TORCH, "--json", "--sha256", "--stats"))
    require(_hashes(listed) == _hashes(original) and "SGD" in ckpt("info", TORCH), "info reads every value")
    with _served((user.folder / TORCH).read_bytes()) as address:
        fetched = json.loads(ckpt("info", f"{address}/served.pth", "--json", "--sha256"))
    require(_hashes(fetched) == _hashes(original), "info reads a URL")

    # Only tensors of some size reach numkong's C interface.
    np.savez(user.folder / "ramp.npz", ramp=np.arange(-2048, 2048, dtype=np.float16).repeat(100))
    (ramp,) = json.loads(ckpt("info", "ramp.npz", "--json", "--stats"))["tensors"]
    figures = [ramp["stats"][name] for name in ("min", "max", "mean")]
    require(figures == [-2048, 2047, -0.5], "the kernels measure a large tensor")
    # Enough values to look for the compiler, which the installers leave out.
    ckpt("average", *["ramp.npz"] * 200, "-o", "mean.npz")
    require(_hashes(from_source("mean.npz")) == _hashes(from_source("ramp.npz")), "average sums 200 sources")

    ckpt("edit", TORCH, "-o", "改 edited.pth", "--lr-mult", "1=5")
    edited = from_source("改 edited.pth")
    multiplier = edited["optimizers"][0]["groups"][1]["lr_mult"]
    require(round(multiplier, 9) == 5 and _hashes(edited) == _hashes(original), "edit sets a multiplier")

    ckpt("diff", EARLIER, TORCH, "--html", "report.html", status=1)
    require("<svg" in (user.folder / "report.html").read_text("utf-8"), "diff writes a report with charts")

    ckpt("export", TORCH, "-o", "weights.safetensors", "--weights-only", "--verify")
    weights = _hashes(from_source("weights.safetensors"))
    require(weights and set(weights) < set(_hashes(original)), "export keeps the weights")

    ckpt("export", TORCH, "-o", "converted.pdparams", "--weights-only")
    explorer.export(user.folder / TORCH, user.folder / "expected.pdparams", weights_only=True)
    converted, expected = (from_source(f"{name}.pdparams")["tensors"] for name in ("converted", "expected"))
    require(converted == expected, "export converts to Paddle")


@contextmanager
def _served(content: bytes) -> Iterator[str]:
    class Ranges(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
            part = content[first : last + 1]
            self.send_response(206)
            self.send_header("Content-Range", f"bytes {first}-{first + len(part) - 1}/{len(content)}")
            self.send_header("Content-Length", str(len(part)))
            self.end_headers()
            self.wfile.write(part)

        def log_message(self, *words: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Ranges) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def _window(user: User, programs: Path, probe: Path) -> None:
    placed = Path(shutil.copy(probe, programs))
    try:
        shown = user.run(placed, HERE / "smoke_window.py", TORCH, "--diff", EARLIER, TORCH).split()
    finally:
        remove(placed)
    require("hand-over" in shown, f"the window shows: {', '.join(shown)}")


def check_contents(app: Path) -> None:
    # Our own package has folders that are named for the frameworks whose files they read.
    others = (path for path in app.rglob("*") if "explorer" not in path.relative_to(app).parts)
    folders = {path.name for path in others if path.is_dir()}
    require(not folders & set(contents.FRAMEWORKS), f"{NAME} holds no framework")
    require(
        any(app.rglob("explorer.mo")) and any(app.rglob("qtbase_zh_CN.qm")), "the translations are included"
    )
    require(any(app.rglob("docs/images/tensors.png")), "the manual is included")
    require(any(app.rglob("licences/PySide6*/LGPL-3.0.txt")), "the licences are included")
