"""`make bench`: times us and each rival by turns, and prints a Markdown table.

Arguments are groups of jobs (the keys of GROUPS in jobs.py, remote, clone and stalls) or patterns for a
job's title. With the word cores among them, the jobs are timed on one core and on all.
"""

import compileall
import os
import re
import shlex
import subprocess
import sys
from itertools import chain
from pathlib import Path

from tests.benchmarks import measure
from tests.benchmarks.folder import FOLDER, HERE, PROGRAMS, PROJECT, ROUNDS, empty, make
from tests.benchmarks.inputs import MAKERS
from tests.benchmarks.jobs import GROUPS
from tests.benchmarks.storage import STORAGE_GROUPS

FROZEN = PROJECT / "build" / "linux" / "frozen" / "checkpoint-explorer"
STARTS = {
    "ckpt": [PROGRAMS / "ckpt"],
    "ckpt-256-files": ["sh", "-c", 'ulimit -n 256 && exec "$0" "$@"', PROGRAMS / "ckpt"],
    "window": [PROGRAMS / "checkpoint-explorer"],
    "api": [sys.executable, "-c", "import sys, explorer; eval(sys.argv[1])"],
    "frozen-ckpt": [FROZEN / "ckpt"],
    "frozen-window": [FROZEN / "checkpoint-explorer"],
    "sft": [FOLDER / "sft" / "bin" / "sft"],
}
COLUMNS = (
    "Job",
    "Ours",
    "Rival",
    "Ratio",
    "Goal",
    "Rival without imports",
    "Machine",
    "Copy",
    "Our peak",
    "Rival's peak",
)
MOST_COPIES = 1.3
CORES_COLUMNS = ("Job", "One core", "All cores", "Speed-up", "Serial share", "Peak for each further core")


def inputs_of(job):
    words = dict.fromkeys(re.findall(r"\w+/[\w.]*", job.ours))
    named = [Path(word) for word in words if Path(word).parts[0] in MAKERS]
    for name in ("main", *(path.parts[0] for path in named), *["sft"] * job.rival.startswith("sft")):
        make(name)
    return [file for path in named for file in (path.rglob("*.*") if path.is_dir() else [path])]


def command(line):
    first, *rest = shlex.split(line)
    return [*STARTS.get(first, [sys.executable, HERE / "rivals.py", first]), *rest]


def prepare(job, inputs):
    empty(Path("out"))
    os.sync()
    for path in inputs:
        measure.evict(path) if job.cold else measure.seconds_to_read([path])


def time_ours(job, inputs, launcher=()):
    prepare(job, inputs)
    return measure.timed([*launcher, *command(job.ours)], inputs[0].name if "window" in job.ours else None)


def verdict(job, seconds, ratio, copies):
    if ratio >= job.goal:
        return f"{job.goal}×"
    if copies and seconds <= MOST_COPIES * min(copies):
        return f"{job.goal}×, or a copy: {seconds / min(copies):.2f} of its time"
    return f"{job.goal}×, missed"


def row(job):
    inputs, ours, theirs, limits, copies = inputs_of(job), [], [], [], []
    reads_all = any(word in job.ours for word in ("--stats", "--drift", "--layers", "diff", "check"))
    for _ in range(ROUNDS):
        ours.append(time_ours(job, inputs))
        written = sum(path.stat().st_size for path in measure.outputs())
        prepare(job, inputs)
        theirs.append(measure.timed(command(job.rival)))
        if written or reads_all:
            prepare(job, inputs)
            limits.append(measure.seconds_to_write(written) if written else measure.seconds_to_read(inputs))
        if job.copy_of:
            prepare(job, [Path(job.copy_of)])
            copies.append(measure.timed(command(f"copy {job.copy_of} out/copy")).seconds)
    best, rival = min(ours), min(theirs)
    working = [] if job.rival.startswith("sft") else [float(one.last_error_line) for one in theirs]
    ratio = rival.seconds / best.seconds
    return (
        job.title,
        f"{best.seconds:.2f} s",
        f"{rival.seconds:.2f} s",
        f"{ratio:.1f}×",
        verdict(job, best.seconds, ratio, copies),
        *(f"{min(times):.2f} s" if times else "" for times in (working, limits, copies)),
        *(f"{max(one.peak_bytes for one in side) >> 20} MiB" for side in (ours, theirs)),
    )


def cores_row(job):
    """Held to one core, a job takes --jobs 1, and its reading and writing get no other core either.

    The serial share is the part of the time on one core that more cores do not shorten, by Amdahl's law.
    """
    inputs, cores, alone, together = inputs_of(job), measure.cores(), [], []
    for _ in range(ROUNDS):
        alone.append(time_ours(job, inputs, ["taskset", "--cpu-list", str(cores[0])]))
        together.append(time_ours(job, inputs))
    one, every, further = min(alone), min(together), len(cores) - 1
    speed_up = one.seconds / every.seconds
    return (
        job.title,
        f"{one.seconds:.2f} s",
        f"{every.seconds:.2f} s",
        f"{speed_up:.2f}×",
        f"{min(1, max(0, (len(cores) / speed_up - 1) / further)):.0%}",
        f"{max(0, every.peak_bytes - one.peak_bytes) // further >> 20} MiB",
    )


def print_table(columns, row_of, jobs):
    if jobs:
        for cells in chain([columns, ["---"] * len(columns)], map(row_of, jobs)):
            print("|", " | ".join(cells), "|", flush=True)
        print()


def main(wanted):
    FOLDER.mkdir(parents=True, exist_ok=True)
    os.chdir(FOLDER)
    os.environ["XDG_CONFIG_HOME"] = str(FOLDER / "settings")
    os.environ.pop("PYTHONUNBUFFERED", None)
    # An installed package is compiled already, as the rivals' are.
    compileall.compile_dir(PROJECT / "explorer", quiet=1)
    only_cores, wanted = "cores" in wanted, [word for word in wanted if word != "cores"]
    wanted = (
        wanted
        or ["large"] * only_cores
        or [*(group for group in GROUPS if group != "frozen" or FROZEN.exists()), *STORAGE_GROUPS, "stalls"]
    )
    jobs = [
        job
        for group, members in GROUPS.items()
        for job in members
        if any(word == group or (word not in GROUPS and re.search(word, job.title)) for word in wanted)
    ]
    if not only_cores:
        print_table(COLUMNS, row, jobs)
    if len(measure.cores()) > 1:
        print_table(CORES_COLUMNS, cores_row, [job for job in jobs if only_cores or job in GROUPS["large"]])
    for group in filter(wanted.__contains__, STORAGE_GROUPS):
        STORAGE_GROUPS[group]()
    if "stalls" in wanted:
        for name in ("main", "tiny", "huge", "groups", "run", "lora"):
            make(name)
        subprocess.run([sys.executable, HERE / "stalls.py"], check=True)


if __name__ == "__main__":
    main(sys.argv[1:])
