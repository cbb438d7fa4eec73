"""Carrying out a plan, so that no file is lost or left half written."""
