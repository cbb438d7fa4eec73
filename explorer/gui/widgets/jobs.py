from explorer.gui.saving.jobs import JobsPanel as JobsPanel  # MOVED
