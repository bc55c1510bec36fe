"""Sentinel values that data loggers write for a missing sample or an overload."""

from bayesval.messages import Message, Option

SENTINELS = (-999, -999.9, -999.25, -9999, -9999.9, -99999, -999999, 9.9e37, -9.9e37)
# These may also be valid readings, so they count as sentinels only at a discontinuity.
_COMMON_MAGNITUDES = (*map(abs, SENTINELS), 999.99, 9999.99, 32767, 32768, 65535)
SENTINEL_ADVICE = Message(
    t"name it with {Option('missing')}; if it is a valid reading, set {Option('missing', 'none')}"
)


def is_common_sentinel(value: float) -> bool:
    """Return whether ``value`` has the magnitude of a common sentinel, to float32 precision."""
    return abs(value) >= 1e30 or float(f"{abs(value):.7g}") in _COMMON_MAGNITUDES
