"""Stages that change nothing: they refuse an export, or remark on it."""
