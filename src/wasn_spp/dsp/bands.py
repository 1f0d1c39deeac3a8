"""Frequency bands of about equal width on the mel scale, decibels and sums."""

from functools import cache

import numpy as np

# In bins. The first two bins hold only DC offset and rumble.
EDGES = np.array(
    [2, 5, 8, 11, 15, 19, 23, 28, 33, 39, 46, 53, 61, 70, 80, 91, 103, 116, 129, 145, 163, 183, 205, 230, 257]
)
BANDS = len(EDGES) - 1
LOW_BANDS = 18  # up to 4 kHz, which both analysis rates have

total = np.add.reduce  # over axis 0 unless told. `ndarray.sum` passes through Python, which a cold cache pays for


@cache
def averaging(bins: int) -> np.ndarray:
    """(bins, bands): a product with this gives each band's mean. 8 kHz analysis has the low bands only."""
    edges, index = EDGES[bins >= EDGES], np.arange(bins)[:, None]
    return (((index >= edges[:-1]) & (index < edges[1:])) / np.diff(edges)).astype("f4")


def decibels(ratio: np.ndarray, floor_db: float) -> np.ndarray:
    return 10 * np.log10(np.maximum(ratio, 10 ** (floor_db / 10)))


def linear(level_db: np.ndarray) -> np.ndarray:
    return np.exp(level_db * 0.23025851)
