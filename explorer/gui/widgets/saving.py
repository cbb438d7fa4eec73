from explorer.gui.saving.open_files import open_inputs as open_inputs  # MOVED
from explorer.gui.saving.open_files import require_not_open as require_not_open  # MOVED
from explorer.gui.saving.small_files import save_now as save_now  # MOVED
from explorer.gui.saving.small_files import save_picture as save_picture  # MOVED
