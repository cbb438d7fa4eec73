from explorer.convert.optimizers.recovery import recover_settings as settings_of  # MOVED
from explorer.convert.optimizers.recovery import scheduler_step  # MOVED

__all__ = ["scheduler_step", "settings_of"]  # MOVED
