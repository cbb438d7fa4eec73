"""The stages of an export. `explorer.output.export` lists them in their order."""
