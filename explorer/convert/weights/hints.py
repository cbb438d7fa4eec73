from explorer.convert.weights.round_trip import ROUND_TRIP_KEY as HINTS_KEY  # MOVED
from explorer.convert.weights.round_trip import RoundTripInfo as Hints  # MOVED

__all__ = ["HINTS_KEY", "Hints"]  # MOVED
