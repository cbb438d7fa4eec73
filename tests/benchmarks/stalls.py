"""The longest wait of an event-loop timer while the window does each of its jobs."""

# ruff: noqa: E402
import time
from pathlib import Path

from explorer.core import speed

speed.tune_for_window()

from PySide6.QtCore import QEventLoop, Qt, QTimer

from explorer.documents.comparison import ComparisonInput
from explorer.edits.shaping import Drop
from explorer.gui.app.application import keep_responsive, make_application
from explorer.gui.app.window import MainWindow
from explorer.gui.export.dialog import ExportDialog
from explorer.gui.tasks import memory

# Results are painted a moment after they arrive.
_SETTLE_SECONDS = 0.3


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


def browse(name, path, query, key):
    watch(f"{name}: load", lambda: window.tabs.open(Path(path)), lambda: window.tab.ready)
    tab = window.tab
    page, tree = tab.tensors, tab.tensors.tree

    def idle():
        return not tree.busy

    def drawn():
        return idle() and not page.inspector.pictures.busy

    watch(f"{name}: select", lambda: tab.reveal(key), drawn)
    watch(f"{name}: heatmap", lambda: page.inspector.pictures.tabs.setCurrentIndex(1), drawn)
    watch(f"{name}: values", lambda: page.inspector.pictures.tabs.setCurrentIndex(2), drawn)
    watch(f"{name}: expand all", lambda: tree.set_open(tree.roots, True, deep=True), idle)
    bar = tree.verticalScrollBar()
    watch(
        f"{name}: scroll, 100 jumps", lambda: bar.setValue(bar.value() + bar.maximum() // 100 + 1), repeat=100
    )
    watch(f"{name}: sort", lambda: tree.sort_by(0), idle)
    watch(f"{name}: filter", lambda: tab.set_filter(query), idle)
    watch(f"{name}: flat list", page.keys.toggle_flat, idle)
    watch(f"{name}: statistics columns", page.keys.statistics.click, lambda: not page.statistics_cache.busy)
    watch(
        f"{name}: health",
        lambda: tab.pages.setCurrentIndex(2),
        lambda: "Reading" not in tab.health.verdict.text(),
    )
    watch(f"{name}: plan an export", tab.export, lambda: tab.findChild(ExportDialog).plan)
    watch(f"{name}: close the dialog", tab.findChild(ExportDialog).reject, memory.is_tidy)
    watch(f"{name}: edit", lambda: tab.apply(Drop((f"/{key}",))), lambda: tab.modified and not tab.busy)
    watch(f"{name}: reload", tab.reload, lambda: not tab.busy and memory.is_tidy())
    sides = (ComparisonInput(Path(path).with_stem(stem).absolute()) for stem in "ab")
    watch(
        f"{name}: compare",
        lambda: window.tabs.compare(*sides),
        lambda: window.tab.measured and not window.tab.pictures.busy,
    )
    watch(f"{name}: close", lambda: window.tabs.remove_tab(window.tab), memory.is_tidy, repeat=2)


keep_responsive(make_application())
window = MainWindow()
window.show()
print("\n| In the window | Took | Longest stall |\n| --- | --- | --- |")
watch("Idle", lambda: None)
browse("1.5 GB", "main/a.pth", "fc1", "model/word_embeddings.weight")
browse("50,000 × 4,096", "huge/a.pth", "weight", "embedding.weight")
browse("100,000 tensors", "tiny/a.pth", "layers.7", "experts.400.layers.7.weight")
watch("1,000 groups: load", lambda: window.tabs.open(Path("groups/a.pth")), lambda: window.tab.ready)
watch("1,000 groups: show", lambda: window.tab.pages.setCurrentIndex(1))
watch("1,000 groups: unfold", window.tab.optimizer.fold.click)
table = window.tab.optimizer.table
watch("1,000 groups: edit", lambda: table.entered.emit(table.rows[5], 3, "5"), lambda: window.tab.modified)
watch(
    "100 checkpoints: history",
    lambda: window.tabs.open(Path("run")),
    lambda: window.tab.ready and not window.tab.busy,
)
