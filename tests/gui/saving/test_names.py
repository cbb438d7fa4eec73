"""The names that are suggested for outputs."""

from pathlib import Path

from explorer.gui.saving.names import beside
from tests.gui.inputs import SAMPLE


def test_a_suggested_name_is_free():
    names = []
    for _ in range(3):
        suggested = beside(Path("a.pth").absolute(), "_cpu", ".pth")
        suggested.touch()
        names.append(suggested.name)
    assert names == ["a_cpu.pth", "a_cpu_copy.pth", "a_cpu_copy2.pth"]


def test_nothing_is_suggested_among_the_bundled_samples():
    assert beside(SAMPLE, "_cpu", ".pth").parent == Path.home()
