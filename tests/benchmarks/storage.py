"""Times reading over a 30 ms link, and an edit that clones.

The group `clone` needs CLONES to name a folder on XFS or btrfs, with 11 GB free.
"""

import os
import shutil
import sys
from contextlib import chdir
from pathlib import Path
from typing import NamedTuple

from tests.benchmarks import measure
from tests.benchmarks.far_servers import far_servers
from tests.benchmarks.folder import HERE, PROGRAMS, ROUNDS, empty, make

CKPT = PROGRAMS / "ckpt"


class Fetch(NamedTuple):
    title: str
    scheme: str
    source: str
    output: str
    # A function of storage_rivals.py.
    rival: str
    # 0.77 allows 1.3 times the rival's time.
    goal: float | None = None


FETCHES = [
    Fetch("SFTP, 16 MiB", "sftp", "small.safetensors", "x.safetensors", "readv", 0.77),
    Fetch("SFTP, 128 MiB", "sftp", "large.pth", "x.pth", "readv", 0.77),
    Fetch("HTTP, 128 MiB", "http", "large.pth", "x.pth", "one_request"),
    Fetch("S3, 128 MiB", "s3", "large.pth", "x.pth", "s3fs_get"),
    Fetch("HTTP, a 256 MiB matrix to Paddle", "http", "matrix.pth", "x.pdparams", "download_and_convert"),
]


def timed(*command):
    empty(Path("out"))
    return measure.timed(command)


def timed_rival(*arguments):
    return timed(sys.executable, HERE / "storage_rivals.py", *arguments)


def show(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def show_heading(*columns):
    print()
    show("Job", "Ours", "Rival", "Ratio", "Goal", *columns, "Our peak", "Rival's peak")
    show(*["---"] * (7 + len(columns)))


def show_row(title, ours, theirs, *cells):
    best, rival = min(ours).seconds, min(theirs).seconds
    peaks = (f"{max(one.peak_bytes for one in side) >> 20} MiB" for side in (ours, theirs))
    show(title, f"{best:.2f} s", f"{rival:.2f} s", f"{rival / best:.2f}×", *cells, *peaks)


def remote():
    make("far")
    show_heading("Fetched, of the file")
    with far_servers() as (urls, sent):
        for job in FETCHES:
            url, output = f"{urls[job.scheme]}/far/{job.source}", f"out/{job.output}"
            ours, theirs, fetched = [], [], []
            for _ in range(ROUNDS):
                before = sent.value
                ours.append(timed(CKPT, "export", url, "-o", output))
                fetched.append((sent.value - before) / Path("far", job.source).stat().st_size)
                theirs.append(timed_rival(job.rival, url, output))
            goal = f"{job.goal}×" if job.goal else ""
            if job.goal and min(theirs).seconds < job.goal * min(ours).seconds:
                goal += ", missed"
            show_row(job.title, ours, theirs, goal, f"{max(fetched):.1%}")


def clone():
    if "CLONES" not in os.environ:
        print("\nSkipped the edit that clones: set CLONES to a folder on XFS or btrfs, with 11 GB free.")
        return
    with chdir(os.environ["CLONES"]):
        make("ten")
        with chdir("ten"):
            _time_cloning()


def _time_cloning():
    ours, written, whole = [], [], []
    for _ in range(ROUNDS):
        whole.append(timed("cp", "--reflink=always", "a.pth", "out/x.pth"))
        free = shutil.disk_usage(".").free
        ours.append(timed(CKPT, "edit", "a.pth", "-o", "out/x.pth", "--lr-mult", "1=0.5"))
        written.append(free - shutil.disk_usage(".").free)
    theirs = [timed_rival("edit_and_discard", "a.pth", "out/x.pth")]
    goal = "1 s" if min(ours).seconds < 1 else "1 s, missed"
    show_heading("Cloning the whole file", "Space taken")
    cells = (goal, f"{min(whole).seconds:.2f} s", f"{min(written) >> 20} MiB")
    show_row("Edit lr in 10 GB, by cloning", ours, theirs, *cells)


STORAGE_GROUPS = {"remote": remote, "clone": clone}
