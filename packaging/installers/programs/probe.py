"""Runs the smoke test's script with a frozen build's modules and libraries. No installer holds it."""

import runpy
import sys

import bundled

bundled.settle_in()
runpy.run_path(sys.argv.pop(1), run_name="__main__")
