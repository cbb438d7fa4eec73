# ruff: noqa
# fmt: off
from explorer.training.values.plain import is_editable as is_editable  # MOVED
from explorer.training.values.plain import plain as plain  # MOVED
from explorer.training.values.plain import as_data as as_data  # MOVED
from explorer.training.values.plain import describe_plain as describe_plain  # MOVED
from explorer.training.values.plain import spelled as spelled  # MOVED
from explorer.training.values.plain import store as store  # MOVED
from explorer.training.values.plain import tidy as tidy  # MOVED
from explorer.training.values.parsing import parsed_like as parsed_like  # MOVED
from explorer.training.values.parsing import rate as rate  # MOVED
__all__ = ['is_editable', 'plain', 'as_data', 'describe_plain', 'spelled', 'store', 'tidy', 'parsed_like', 'rate']  # MOVED
