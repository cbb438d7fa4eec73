"""What is timed. A path's first folder names its maker in inputs.py, and outputs go to out/."""

from typing import NamedTuple

ONE_SAVE = "llama/0/model.safetensors"


class Job(NamedTuple):
    title: str
    # Starts with one of the STARTS in run.py, such as ckpt, window or api (a line of Python).
    ours: str
    # A function of rivals.py with its arguments, or an sft command.
    rival: str
    goal: float = 2
    cold: bool = False
    # A file as large as the output. A slow disk caps the ratio, so coming close to a copy of it is enough.
    copy_of: str = ""


def _listing(title, path, goal=2, rival="listing", face="ckpt info"):
    return Job(title, f"{face} {path}", f"{rival} {path}", goal)


def _stats(title, path, goal=2, cold=False):
    return Job(title, f"ckpt info {path} --stats", f"stats {path}", goal, cold)


def _diff(title, folder, goal=2, names=("a.pth", "b.pth")):
    paths = " ".join(f"{folder}/{name}" for name in names)
    return Job(title, f"ckpt diff {paths}", f"diff {paths}", goal)


def _export(title, path, options, rival, goal=2, out="out/x.pth", copy_of=""):
    ours = f"ckpt export {path} -o {out} {options}"
    return Job(title, ours, f"{rival} {path} {out}", goal, copy_of=copy_of)


def _edit(title, path):
    return Job(title, f"ckpt edit {path} -o out/x.pth --lr-mult 1=0.5", f"edit {path} out/x.pth")


def _matching(kind, count):
    """The rival only pairs keys in order. The goal is two seconds for 10,000 layers, and linear growth."""
    source, template = f"{kind}{count}/a.pth", f"{kind}{count}/like.pth"
    ours = f"ckpt export {source} -o out/x.pth --like {template} --dry-run"
    return Job(f"Match {count:,} layers, {kind}", ours, f"pair_in_order {source} {template}", 1)


def _average(
    title, paths, weights=None, out="out/x.safetensors", goal=3, copy_of=ONE_SAVE, face="ckpt-256-files"
):
    sources, weights = " ".join(paths), weights or ",".join("1" * len(paths))
    ours = f"{face} average {sources} -o {out} --weights {weights}"
    return Job(title, ours, f"average {out} {weights} {sources}", goal, copy_of=copy_of)


def _merge(title, adapter):
    ours = f"ckpt export llama/0 --lora lora/{adapter} -o out/"
    return Job(f"Merge a LoRA into 3.1 GB, {title}", ours, f"merge_lora llama/0 lora/{adapter} out", 3)


SAVES = [f"llama/{number}" for number in range(3)]
MAIN, TINY, FLAT, FLAT_OUT = "main/a.pth", "tiny/a.pth", "flat/a.safetensors", "out/x.safetensors"
BOTH, BOTH_FLAT = f"{MAIN} main/b.pth", f"{FLAT} flat/b.safetensors"

GROUPS = {
    # These are also timed on one core.
    "large": [
        _stats("Statistics, 3.1 GB", "llama/0", 5),
        _diff("Diff, 2 × 3.1 GB", "llama", 6, "01"),
        Job("Check, 3.1 GB", "ckpt check llama/0", "check llama/0"),
        Job("Diagnose a run of 3 × 3.1 GB", "ckpt history llama/ --drift", f"drift {' '.join(SAVES)}"),
        Job("Sizes of the updates, 1.5 GB", f"ckpt info {MAIN} --layers", f"updates {MAIN}"),
        Job("Sizes of an adapter's changes", "ckpt info lora/wide", "adapter_sizes lora/wide"),
        _export("bfloat16 to float16, 3.1 GB", "llama/0", "--dtype float16", "halve", 3, FLAT_OUT, ONE_SAVE),
        _export("Dequantize 4-bit weights to 3.1 GB", "nf4/", "--dtype bfloat16", "dequantize", out=FLAT_OUT),
        _average("Average 3 × 3.1 GB, bfloat16", SAVES),
        _merge("rank 16 on all layers", "all"),
    ],
    "main": [
        _listing("List", MAIN, 10),
        _listing("List 100,000 tensors", TINY, 10),
        _listing("List a 500 MB .pdparams", "paddle/protocol4.pdparams", 5, "list_paddle"),
        _listing("Launch to filled window", MAIN, 4, face="window"),
        _listing("Launch to filled window, 100,000 tensors", TINY, 8, face="window"),
        _stats("Statistics of all tensors", MAIN, 6),
        Job("The same, against a whole-tensor script", f"ckpt info {MAIN} --stats", f"plain_stats {MAIN}", 6),
        _diff("Diff", "main", 5),
        Job("The same, against a whole-tensor script", f"ckpt diff {BOTH}", f"plain_diff {BOTH}", 5),
        _export("Clean weights", MAIN, "--weights-only", "clean", 3),
        _export("Cast to bfloat16", MAIN, "--weights-only --dtype bfloat16", "cast", 3),
        _edit("Edit lr and save", MAIN),
        _export("Convert to Paddle", MAIN, "--weights-only", "to_paddle", 4, "out/x.pdparams"),
    ],
    "sft": [
        Job("safetensors: list", f"ckpt info {FLAT}", f"sft tree {FLAT}", 3),
        Job("safetensors: statistics", f"ckpt info {FLAT} --stats", f"sft stat {FLAT}", 3),
        Job("safetensors: diff", f"ckpt diff {BOTH_FLAT}", f"sft diff --delta {BOTH_FLAT}", 3),
        Job("safetensors: check", f"ckpt check {FLAT}", f"sft check {FLAT}", 3),
        Job(
            "safetensors: cast to float16",
            f"ckpt export {FLAT} -o {FLAT_OUT} --dtype float16",
            f"sft cast {FLAT} -o {FLAT_OUT} --dtype fp16",
            3,
        ),
        Job(
            "safetensors: drop keys",
            f"ckpt export {FLAT} -o {FLAT_OUT} --drop *.bias",
            f"sft slice {FLAT} -o {FLAT_OUT} --exclude **.bias",
            3,
        ),
        Job(
            "safetensors: rename",
            f"ckpt export {FLAT} -o {FLAT_OUT} --rename blocks.=layers.",
            f"sft rename {FLAT} -o {FLAT_OUT} --sub blocks --sub layers",
            3,
        ),
        Job(
            "safetensors: shard",
            f"ckpt export {FLAT} -o {FLAT_OUT} --max-shard-size 200MB",
            f"sft split {FLAT} -o ../out/x-{{index}}.safetensors --max-size 200MB",
            3,
        ),
    ],
    "wide": [
        Job("Check", f"ckpt check {MAIN}", f"check {MAIN}"),
        _diff("Diff, many steps apart", "distant"),
        Job("Diff, with a tolerance", f"ckpt diff {BOTH} --atol 1e-6 --rtol 1e-3", f"diff {BOTH} 1e-6 1e-3"),
        *(
            job
            for dtype in ("bfloat16", "float16", "float8")
            for job in (_stats(f"Statistics, {dtype}", f"{dtype}/a.pth"), _diff(f"Diff, {dtype}", dtype))
        ),
        _stats("Statistics, transposed views", "transposed/a.pth"),
        _diff("Diff, transposed views", "transposed"),
        _export("To safetensors, transposed views", "transposed/a.pth", "", "to_safetensors", out=FLAT_OUT),
        _listing("List, legacy torch", "legacy/a.pth"),
        _listing("List, protocol-2 Paddle", "paddle/protocol2.pdparams", rival="list_paddle"),
        _stats("Statistics, 8 shards", "sharded/"),
        _stats("Statistics, one 820 MB tensor", "huge/a.pth"),
        _diff("Diff, one 820 MB tensor", "huge"),
        _listing("List 10,000 tensors", "tenth/a.pth"),
        _stats("Statistics, 100,000 tensors", TINY),
        _diff("Diff, 10,000 tensors", "tenth"),
        _diff("Diff, 100,000 tensors", "tiny"),
        _export("Export, 100,000 tensors", TINY, "", "whole"),
        _listing("List and name 75,000 buffers", "buffers/a.pth"),
        _edit("Edit, 1,000 groups", "groups/a.pth"),
        Job("History of 100 checkpoints", "ckpt history run/", "history run/"),
        _stats("Statistics, cold cache", MAIN, cold=True),
    ],
    "zero": [
        _export(
            "Consolidate ZeRO-3, 2.4 GB of weights",
            "zero3/",
            "--weights-only",
            "zero_to_fp32",
            3,
            copy_of="zero3/.whole.pth",
        ),
        *(
            _listing(
                f"Open ZeRO-{stage} of 256 ranks", f"ranks{stage}/", 2, "list_zero", "ckpt-256-files info"
            )
            for stage in (2, 3)
        ),
    ],
    "fit": [
        _export(
            "Fit 1.5 GB, fusing q, k, v and gate, up",
            "fused/a.pth",
            "--like fused/like.pth --qkv separate:concatenated",
            "fuse",
        ),
        *(
            _matching(kind, count)
            for kind in ("regular", "irregular", "sorted")
            for count in (10_000, 100_000)
        ),
    ],
    "average": [
        _average("Average 2 × 3.1 GB, bfloat16", SAVES[:2]),
        _average("Average 3 × 3.1 GB, bfloat16, with weights", SAVES, "0.2,0.3,0.5"),
        _average(
            "Average 3 × 3.1 GB, float32",
            [f"llama32/{n}.pth" for n in range(3)],
            out="out/x.pth",
            copy_of="llama32/0.pth",
        ),
        # The three saves repeat, so that they fit on the disk and in the cache.
        _average("Average 5 × 3.1 GB, bfloat16", [SAVES[number % 3] for number in range(5)]),
        # For its memory.
        _average(
            "Average 50 × 3.1 GB, bfloat16", [SAVES[number % 3] for number in range(50)], goal=1, copy_of=""
        ),
    ],
    "lora": [
        _merge("rank 8 on q and v", "attention"),
        _merge("rank 128 on all layers", "wide"),
        _merge("DoRA on all layers", "dora"),
    ],
    "api": [
        Job("API: list", f"api \"explorer.info('{MAIN}')\"", f"listing {MAIN}"),
        Job("API: diff", f"api \"explorer.diff('{MAIN}', 'main/b.pth')\"", f"diff {BOTH}"),
        Job(
            "API: clean weights",
            f"api \"explorer.export('{MAIN}', 'out/x.pth', weights_only=True)\"",
            f"clean {MAIN} out/x.pth",
        ),
    ],
    "frozen": [
        _listing("Frozen: list", MAIN, face="frozen-ckpt info"),
        _listing("Frozen: launch to filled window", MAIN, face="frozen-window"),
        Job("Frozen: diff", f"frozen-ckpt diff {BOTH}", f"diff {BOTH}"),
        _average("Frozen: average 3 × 3.1 GB, bfloat16", SAVES, face="frozen-ckpt"),
        _average(
            "Frozen: average 3 × 3.1 GB, bfloat16, with weights", SAVES, "0.2,0.3,0.5", face="frozen-ckpt"
        ),
    ],
}
