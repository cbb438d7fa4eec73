"""The longest wait of an event-loop timer while the window does each of its jobs.

The argument is a key of TOURS. Without one, each tour gets a process, so that it pays for every first use.
Nothing is imported here that the window would import only then.
"""

# ruff: noqa: E402
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from explorer.core import speed

speed.tune_for_window()

from PySide6.QtCore import QEventLoop, Qt, QTimer
from PySide6.QtWidgets import QApplication

from explorer.documents.comparison import ComparisonInput
from explorer.edits.shaping import Drop
from explorer.gui.app.application import keep_responsive, make_application
from explorer.gui.app.window import MainWindow
from explorer.gui.checkpoint.pages import Page
from explorer.gui.tasks import memory
from explorer.gui.widgets import theme

# Results are painted a moment after they arrive.
_SETTLE_SECONDS = 0.3
_SCROLL_MILLISECONDS = 50


def watch(title, act, done=lambda: True, repeat=1):
    loop, timer = QEventLoop(), QTimer(interval=2, timerType=Qt.TimerType.PreciseTimer)
    started = last = time.perf_counter()
    worst, finished, left = 0, None, repeat

    def tick():
        nonlocal last, worst, finished, left
        now = time.perf_counter()
        worst, last = max(worst, now - last), now
        if left:
            left -= 1
            # Not from here: a timer does not fire again while its own slot is waiting.
            QTimer.singleShot(0, act)
        elif not done():
            finished = None
            assert now < started + 120, title
        elif now > (finished := finished or now) + _SETTLE_SECONDS:
            loop.quit()

    timer.timeout.connect(tick)
    timer.start()
    loop.exec()
    print(f"| {title} | {finished - started:.2f} s | {worst * 1000:.0f} ms |", flush=True)


def at_rest():
    return not memory.tasks


def dialog():
    return QApplication.activeModalWidget()


def planned():
    return dialog() and not dialog().busy and at_rest()


def load(name, path):
    watch(
        f"{name}: load, with the overview",
        lambda: window.tabs.open(Path(path)),
        lambda: window.tab.ready and window.tab.tensors.side.count() and at_rest(),
    )
    return window.tab


def in_dialog(title, begin, *steps):
    watch(title, begin, planned)
    for words, act in steps:
        watch(f"{title}, {words}", act, planned)
    watch(f"{title}, close", lambda: dialog().reject(), memory.is_tidy)


def scroll(tree):
    bar = tree.verticalScrollBar()
    bar.setValue((bar.value() + bar.maximum() // 100 + 1) % (bar.maximum() + 1))


def write(title, begin, prepare, name):
    """The user scrolls through the tensors until the job is done."""
    scrolling = QTimer(interval=_SCROLL_MILLISECONDS)
    scrolling.timeout.connect(lambda: scroll(window.tab.tensors.tree))
    watch(title, begin, planned)
    with tempfile.TemporaryDirectory(dir=Path.cwd()) as folder:
        watch(f"{title}, choose", lambda: (prepare(), dialog().out.setText(f"{folder}/{name}")), planned)
        assert dialog().export_button.isEnabled(), title
        scrolling.start()
        watch(f"{title}, write", dialog().export_button.click, lambda: not dialog() and at_rest())
        scrolling.stop()
        assert Path(folder, name).exists(), window.jobs.rows()[-1].status.text()


def close(name):
    tabs = window.tabs
    watch(f"{name}: close", lambda: tabs.remove_tab(window.tab), memory.is_tidy, repeat=tabs.count())


def look(name, tab, query, key):
    page, tree = tab.tensors, tab.tensors.tree
    for measure, chip in page.overview.map.measures.chips.items():
        watch(f"{name}: map by {measure.label}", chip.click, at_rest)
    watch(f"{name}: select", lambda: tab.reveal(key), at_rest)
    watch(f"{name}: heatmap", lambda: page.inspector.pictures.tabs.setCurrentIndex(1), at_rest)
    watch(f"{name}: values", lambda: page.inspector.pictures.tabs.setCurrentIndex(2), at_rest)
    watch(f"{name}: overview of a module", lambda: tab.reveal(tree.roots[0].path), at_rest)
    watch(f"{name}: expand all", lambda: tree.set_open(tree.roots, True, deep=True), at_rest)
    watch(f"{name}: scroll, 100 jumps", lambda: scroll(tree), repeat=100)
    watch(f"{name}: sort", lambda: tree.sort_by(0), at_rest)
    watch(f"{name}: filter", lambda: tab.set_filter(query), at_rest)
    watch(f"{name}: flat list", page.keys.toggle_flat, at_rest)
    watch(f"{name}: statistics columns", page.keys.statistics.click, at_rest)
    for other in (Page.OPTIMIZER, Page.HEALTH, Page.FILES):
        watch(f"{name}: {other.name.title()}", lambda other=other: tab.turn_to(other), at_rest)


def browse(name, path, query, key):
    tab = load(name, path)
    look(name, tab, query, key)
    for scheme in (theme.Scheme.DARK, theme.Scheme.SYSTEM):
        watch(f"{name}: {scheme} scheme", lambda scheme=scheme: theme.choose(scheme))
    watch(f"{name}: edit", lambda: tab.apply(Drop((f"/{key}",))), lambda: tab.modified and not tab.busy)
    in_dialog(f"{name}: Export", tab.export)
    watch(f"{name}: reload", tab.reload, lambda: not tab.busy and memory.is_tidy())
    close(name)


def combine(name, folder):
    a, b = (Path(folder, f"{side}.pth").absolute() for side in "ab")
    watch(
        f"{name}: Compare",
        lambda: window.tabs.compare(ComparisonInput(a), ComparisonInput(b)),
        lambda: window.tab.measured and at_rest(),
    )
    close(name)
    tab = load(name, a)
    in_dialog(f"{name}: Fit", tab.fit, ("with a model", lambda: dialog().choices.change(like=str(b))))
    in_dialog(f"{name}: Average", lambda: window.tabs.average([a, b]))
    close(name)


def groups():
    tab = load("1,000 groups", "groups/a.pth")
    watch("1,000 groups: Optimizer", lambda: tab.turn_to(Page.OPTIMIZER), at_rest)
    watch("1,000 groups: unfold", tab.optimizer.groups.fold.click, at_rest)
    table = tab.optimizer.table
    watch("1,000 groups: edit", lambda: table.entered.emit(table.rows[5], 3, "5"), lambda: tab.modified)
    watch("1,000 groups: Save As", tab.save_as, dialog)
    watch("1,000 groups: Save As, close", lambda: dialog().reject(), memory.is_tidy)
    close("1,000 groups")


def history():
    watch(
        "100 checkpoints: History",
        lambda: window.tabs.open(Path("run")),
        lambda: window.tab and window.tab.ready and not window.tab.busy,
    )
    in_dialog(
        "100 checkpoints: Average", lambda: window.tabs.average(sorted(Path("run").absolute().iterdir()))
    )
    close("100 checkpoints")


def jobs():
    tab = load("3.1 GB", "llama/0")
    tree, adapter, saves = tab.tensors.tree, Path("lora/all").absolute(), Path("llama").absolute()
    watch("3.1 GB: flat list", tab.tensors.keys.toggle_flat, lambda: not tree.busy)
    write("3.1 GB: Export as float16", tab.export, lambda: dialog().choices.change(dtype="float16"), "cast")
    write("3.1 GB: LoRA", tab.apply_lora, lambda: dialog().adapters.add([adapter]), "merged")
    write("3.1 GB: Average", lambda: window.tabs.average(sorted(saves.iterdir())), lambda: None, "mean")
    close("3.1 GB")


def flat():
    load("100,000 tensors, safetensors", "tiny/b.safetensors")
    close("100,000 tensors, safetensors")


TOURS = {
    "groups": groups,
    "main": lambda: browse("1.5 GB", "main/a.pth", "fc1", "model/word_embeddings.weight"),
    "main-pair": lambda: combine("1.5 GB", "main"),
    "huge": lambda: browse("50,000 × 4,096", "huge/a.pth", "weight", "embedding.weight"),
    "huge-pair": lambda: combine("50,000 × 4,096", "huge"),
    "history": history,
    "jobs": jobs,
    "flat": flat,
    "tiny": lambda: browse("100,000 tensors", "tiny/a.pth", "layers.7", "experts.400.layers.7.weight"),
    "tiny-pair": lambda: combine("100,000 tensors", "tiny"),
}

if sys.argv[1:]:
    make_application()
    window = MainWindow()
    window.show()
    keep_responsive(window)
    # As long as it takes to choose a file.
    chosen_at = time.perf_counter() + 1
    watch("Idle", lambda: None, lambda: time.perf_counter() > chosen_at)
    TOURS[sys.argv[1]]()
else:
    print("\n| In the window | Took | Longest stall |\n| --- | --- | --- |", flush=True)
    for tour in TOURS:
        subprocess.run([sys.executable, __file__, tour], check=True)
