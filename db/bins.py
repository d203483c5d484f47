"""The bins by which results are tallied. Stored rows hold their numbers, so a change needs a migration."""

import math
from bisect import bisect_left

DAY = 86400

Z_BIN_WIDTH = 0.5
LOWEST_Z_BIN, HIGHEST_Z_BIN, NO_Z_BIN = -12, 40, -99

# Each bin's largest p. They are the round values that people filter by, which the tallies alone then answer.
P_EDGES = (1e-5, 1e-3, *(percent / 100 for percent in (*range(1, 10), *range(10, 101, 5))))
NO_P_BIN = len(P_EDGES)
_LOG_P_EDGES = [math.log(edge) for edge in P_EDGES]


def z_bin(z: float | None) -> int:
    """A bin holds its lower edge. The lowest and the highest also hold everything beyond."""
    return NO_Z_BIN if z is None else math.floor(min(max(z / Z_BIN_WIDTH, LOWEST_Z_BIN), HIGHEST_Z_BIN))


def p_bin(log_p: float | None) -> int:
    return NO_P_BIN if log_p is None else bisect_left(_LOG_P_EDGES, log_p)
