"""MOVED."""

from explorer.analysis.diff.report.page import html_report as report  # MOVED

__all__ = ["report"]
