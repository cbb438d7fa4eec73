from explorer.gui.saving.names import beside as beside  # MOVED
from explorer.gui.saving.names import output_folder as output_folder  # MOVED
