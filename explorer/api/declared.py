"""Every option of every function, for a face that shows remedies by their labels."""

from explorer.api import averaging, editing, exporting, reading
from explorer.core.options import options_of

_FUNCTIONS = reading.info, reading.diff, reading.history, editing.edit, exporting.export, averaging.average
_BY_NAME = {name: option for function in _FUNCTIONS for name, option in options_of(function).items()}
ALL_OPTIONS = _BY_NAME | {option.opposite: option for option in _BY_NAME.values() if option.opposite}
