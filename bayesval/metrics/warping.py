"""Banded dynamic time warping, vectorised over pairs of curves.

A cell (i, j) matches sample i of the first curve with sample j of the second. The minimum-cost path
to it comes from (i − 1, j), (i, j − 1) or (i − 1, j − 1). So the cells of an antidiagonal, which
share i + j, are independent, and NumPy fills them in one step. A compiled loop would be faster, but
importing a compiler takes longer than warping hundreds of pairs.

Only the band is stored. Row r of the table has the 2·half_width + 1 cells with i + j = 2r, then the
2·half_width cells with i + j = 2r + 1, each ordered by i. The three predecessors of every cell are
therefore at the same memory offsets from it.
"""

from collections.abc import Iterator, Sequence
from itertools import batched

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

_MAX_TABLE_CELLS = 4_000_000  # per batch, unless one pair needs more


def warp_pairs(pairs: Sequence[np.ndarray], bands: Sequence[int]) -> Iterator[np.ndarray]:
    """Repeat samples of each pair of curves to minimise their sum of squared differences.

    Parameters
    ----------
    pairs
        Finite curves, each pair shaped (2, time). Pairs may differ in length.
    bands
        For each pair, the largest |i − j| at which samples may be matched.

    Yields
    ------
    numpy.ndarray
        Each pair along its path. In backtracking, ties are broken by a step in the first curve,
        then in the second, then in both.
    """
    if not pairs:
        return
    length, half_width = max(pair.shape[1] for pair in pairs), max(bands) // 2 + 1
    batch_size = max(1, _MAX_TABLE_CELLS // (length * 4 * half_width))
    for batch in batched(zip(pairs, bands, strict=True), batch_size, strict=False):
        batch_pairs, batch_bands = zip(*batch, strict=True)
        table = _compute_cell_costs(batch_pairs, batch_bands, length, half_width)
        _accumulate_costs(table, half_width)
        for index, pair in enumerate(batch_pairs):
            path = _backtrack_path(table[..., index], pair.shape[1], half_width)
            yield np.take_along_axis(pair, path, axis=1)


def _compute_cell_costs(
    pairs: Sequence[np.ndarray], bands: Sequence[int], length: int, half_width: int
) -> np.ndarray:
    """Return each cell's squared difference, shaped (row, cell, pair) and starting at row −1.

    The cost is infinite outside the band and beyond the ends of the curves.
    """
    padded = np.empty((2, length + 2 * half_width + 1, len(pairs)))
    padded[0], padded[1] = np.inf, -np.inf
    for index, pair in enumerate(pairs):
        padded[:, half_width + 1 : half_width + 1 + pair.shape[1], index] = pair
    width = 2 * half_width + 1
    # On an antidiagonal, i increases as j decreases. A reversed copy keeps both reads contiguous.
    first = sliding_window_view(padded[0], width, axis=0).mT
    second = sliding_window_view(padded[1, ::-1].copy(), width, axis=0).mT[::-1]

    table = np.empty((length + 1, 2 * width - 1, len(pairs)))
    np.subtract(first, second, out=table[:, :width])
    np.subtract(first[:, 1:], second[:, :-1], out=table[:, width:])
    np.square(table, out=table)
    lags = np.r_[1 - width : width : 2, 2 - width : width - 1 : 2]
    table[:, np.abs(lags)[:, None] > np.array(bands)] = np.inf
    table[0, half_width] = 0  # every path starts from (−1, −1)
    return table


def _accumulate_costs(table: np.ndarray, half_width: int) -> None:
    """Add to each cell, in place, the minimum cost of a path that leads to it."""
    even, odd = table[:, : 2 * half_width + 1], table[:, 2 * half_width + 1 :]
    # The ends of the even antidiagonals are outside every band.
    inner = even[:, 1:-1]
    views = inner[1:], odd[:-1, :-1], odd[:-1, 1:], odd[1:], even[1:, :-1], even[1:, 1:]
    rows = (view.reshape(len(view), -1) for view in views)
    # Call overhead dominates this loop, so it avoids allocation, indexing and attribute lookup.
    last_even, last_odd = inner[0].ravel(), odd[0].ravel()
    best_even, best_odd = np.empty_like(last_even), np.empty_like(last_odd)
    fmin, add = np.fmin, np.add
    for evens, even_up, even_left, odds, odd_up, odd_left in zip(*rows, strict=True):
        add(evens, fmin(fmin(even_up, even_left, best_even), last_even, best_even), evens)
        add(odds, fmin(fmin(odd_up, odd_left, best_odd), last_odd, best_odd), odds)
        last_even, last_odd = evens, odds


def _backtrack_path(table: np.ndarray, length: int, half_width: int) -> np.ndarray:
    """Return the sample indices of one pair's minimum-cost path: (2, step)."""
    costs, row_size = table.reshape(-1).data, table.shape[1]
    up, left = 2 * half_width + 1, 2 * half_width  # the offsets of (i − 1, j) and (i, j − 1)
    cell, origin, cells = length * row_size + half_width, row_size + half_width, []
    while cell > origin:
        cells.append(cell)
        a, b, c = costs[cell - up], costs[cell - left], costs[cell - row_size]
        cell -= up if a <= b and a <= c else left if b <= c else row_size
    rows, columns = np.divmod(np.array([*cells, origin])[::-1] - row_size, row_size)
    parity, index = np.divmod(columns, up)
    return np.array([rows + (index - half_width) + parity, rows - (index - half_width)])
