"""How the known talkers reach one device. Energies mix linearly (Chouvardas et al.), so what they leave is new.

Everything here takes a few blocks at a time, along the first axis: arrays this small cost by the call, not by the size.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from wasn_spp.dsp.bands import LOW_BANDS, decibels, total

TAIL_DECAY = 0.25  # per block: a reverberation time of 0.64 s
_DRIFT = np.array([4e-4, 6e-3], "f4")[:, None, None, None]  # variance per block: a seated talker, and a walking one
_START = np.log(np.array([[0.5], [0.25]], "f4"))  # high: until known, a talker is taken to be loud everywhere
_START_VARIANCE = 1.5
_SCATTER = 0.5  # variance of one cell's log energy about its expectation


class Sources(NamedTuple):
    """The talkers' energies above the noise, at their lead devices."""

    direct: np.ndarray  # (blocks, talkers, frames, LOW_BANDS)
    cells: np.ndarray  # (blocks, talkers, 2, LOW_BANDS): the block's mean, and the decaying tail of earlier blocks


@cache
def _fading(blocks: int, decay: float) -> np.ndarray:
    ages = np.subtract.outer(np.arange(blocks + 1), np.arange(blocks + 1))
    return (np.tril(decay ** ages.clip(0)) * np.r_[1, [1 - decay] * blocks]).astype("f4")


def running_mean(before: np.ndarray, values: np.ndarray, decay: float) -> np.ndarray:
    """(1 + blocks, ...): the mean `before`, and then as it stands after each of the (blocks, ...) values."""
    rows = np.concatenate([before[None], values])
    return (_fading(len(values), decay) @ rows.reshape(len(rows), -1)).reshape(rows.shape)


def carried_over(array: np.ndarray, old: Sequence[object], new: Sequence[object], fresh: np.ndarray) -> np.ndarray:
    """`fresh`, whose rows belong to `new`, with the rows of `array` for all that were already in `old`."""
    for row, key in enumerate(new):
        if key in old:
            fresh[row] = array[old.index(key)]
    return fresh


class Crosstalk:
    """Fits this device's band energies as noise plus a positive mix of the sources, by a diagonal Kalman filter.

    Two fits run side by side, one slow and one quick. Each has a log gain per talker, path (direct, tail) and band.
    """

    def __init__(self) -> None:
        self._keys: Sequence[object] = ()
        self._state = np.zeros((0, 2, len(_DRIFT), 2, LOW_BANDS), "f4")  # (talkers, (log gain, variance), fits, ...)
        self._log_gain, self._variance = self._state.transpose(1, 2, 0, 3, 4)

    def follow(self, keys: Sequence[object], noise_ratio: np.ndarray) -> None:
        """Name the sources. A new one starts from (talkers, LOW_BANDS) of this device's noise over its lead's."""
        fresh = np.full((len(keys), *self._state.shape[1:]), _START_VARIANCE, "f4")
        fresh[:, 0] = np.log(noise_ratio)[:, None, None] + _START
        self._state, self._keys = carried_over(self._state, self._keys, keys, fresh), keys
        self._log_gain, self._variance = self._state.transpose(1, 2, 0, 3, 4)

    def explain(self, sources: Sources, noise: np.ndarray) -> np.ndarray:
        """(blocks, frames + 2, LOW_BANDS): the slow fit per frame and the quick one, in dB over the noise; doubt."""
        gain, noise = np.exp(self._log_gain), noise[:, None]
        parts = gain * sources.cells[:, None]  # (blocks, fits, talkers, paths, LOW_BANDS)
        paths = total(parts, 2)
        expected = total(paths, 2) + noise
        frames = total(gain[0, :, :1] * sources.direct, 1) + (paths[:, 0, 1:] + noise)
        doubt = total(self._variance[0] * np.square(parts[:, 0] / expected[:, :1, None]), (1, 2))
        fits = decibels(np.concatenate([frames, expected[:, 1:]], 1) / noise, 0)
        return np.concatenate([fits, 20 * np.sqrt(doubt[:, None])], 1)

    def learn(self, cells: np.ndarray, energy: np.ndarray, noise: np.ndarray, activity: np.ndarray) -> None:
        """One update from (blocks, LOW_BANDS) energies. A talker's gains move only as far as they were speaking."""
        parts = np.exp(self._log_gain) * cells[:, None]
        expected = total(parts, (2, 3), keepdims=True) + noise[:, None, None, None]
        share, excess = (
            parts / expected,
            np.minimum(np.maximum(np.log(energy[:, None, None, None] / expected), -2.5), 1.5),
        )
        gate, broad = activity[:, None, :, None, None], total(excess, -1, keepdims=True)
        pull = self._variance * share * gate
        doubt = total(pull * share, (2, 3), keepdims=True)
        # An excess in most bands, beyond what the fit is unsure of, is some other sound: it must not be learned.
        surprise = np.square(np.maximum(broad, 0)) / (LOW_BANDS * total(doubt + 0.15, -1, keepdims=True))
        scatter = _SCATTER * (1 + np.square(surprise))
        pull /= scatter * (1 + total(doubt / scatter))
        self._log_gain += total(pull * (0.75 * excess + broad * (0.25 / LOW_BANDS)))
        self._variance *= 1 - total(pull * share)
        np.minimum(self._variance + _DRIFT * total(gate), _START_VARIANCE, out=self._variance)


class ReceivedPower:
    """The power that this device receives from each talker while they speak, by regression on their loudness.

    Each talker's normal equation forgets only while they speak, so a silence of any length changes nothing.
    """

    _MEMORY_BLOCKS = 150  # 10 s of speech
    _SMOOTHING = 0.6  # per block; longer than reverberation, which would otherwise be left out of the power

    def __init__(self) -> None:
        self._keys: Sequence[object] = ()
        self._smoothed = np.zeros(2)  # the talkers' loudness, 1, this device's power
        self._equations, self._ridge = np.zeros((1, 2)), np.ones((1, 1))

    def follow(self, keys: Sequence[object]) -> None:
        old, new = [*self._keys, "constant", "power"], [*keys, "constant", "power"]
        columns = carried_over(self._equations.T, old, new, np.zeros((len(new), len(self._equations))))
        self._equations = carried_over(columns.T, old, new[:-1], np.zeros((len(new) - 1, len(new))))
        self._smoothed, self._keys = carried_over(self._smoothed, old, new, np.zeros(len(new))), keys
        self._ridge = 0.3 * np.eye(len(self._equations))  # a talker who has not been heard yet comes out near zero

    def learn(self, loudness: np.ndarray, activity: np.ndarray, power: np.ndarray) -> None:
        """`loudness` (blocks, talkers) is 1 at a talker's usual level; `power` is this device's above its noise."""
        seen = np.empty((len(power), len(self._smoothed)))
        seen[:, :-2], seen[:, -2], seen[:, -1] = loudness, 1, power
        smoothed = running_mean(self._smoothed, seen, self._SMOOTHING)[1:]
        seen[:, :-2], self._smoothed = activity, smoothed[-1]
        self._equations *= 1 - total(seen[:, :-1, None]) / self._MEMORY_BLOCKS
        self._equations += np.sqrt(smoothed[:, :-1].T) @ smoothed

    def solve(self) -> np.ndarray:
        """(talkers,), in the unit of `power`."""
        return np.maximum(np.linalg.solve(self._equations[:, :-1] + self._ridge, self._equations[:, -1])[:-1], 0)
