"""MOVED."""

from explorer.output.planning.output_file import OutputFile as OutputFile  # MOVED
from explorer.output.planning.plan import LOST_NAMED as LOST_NAMED  # MOVED
from explorer.output.planning.plan import Plan as Plan  # MOVED
from explorer.output.planning.plan import plan_bytes as plan_bytes  # MOVED
