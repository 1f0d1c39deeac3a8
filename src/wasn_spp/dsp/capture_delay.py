"""A sound card's unknown delay, found by comparing when sounds begin here and at one reference device."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from wasn_spp.dsp.bands import LOW_BANDS, averaging, total
from wasn_spp.dsp.stft import BLOCK_FRAMES, HOP_S, power

ONSET_STEP = 1.0  # dB, as onsets travel
ONSET_BANDS = 6
MAX_DELAY_S = 0.25  # 200 ms in the card and 50 ms across the room
MIN_DELAY_S = 0.06  # anything shorter may be the sound's own travel time

_TRIM_S = 0.003
_RISE_FRAMES = 2  # frames overlap by half, so this is the nearest frame that shares no sample
_RISE_DB = (3.0, 20.0)  # steady noise rises by less; more would let one door slam outvote the speech
_REACH = round(MAX_DELAY_S / HOP_S) + 1  # frames
_STRETCH_BLOCKS = 48  # 3 s between verdicts
_MEMORY = 0.85  # per stretch
_AGREEING_STRETCHES = 3
_MIN_CORRELATION = 0.1
_MIN_LEAD = 2.0  # of the peak over any other: a rhythm gives several peaks, and unrelated sounds no clear one
_PEAK_FRAMES = 3  # half the width of a true peak


@cache
def _grouping(bins: int) -> np.ndarray:
    return averaging(bins)[:, :LOW_BANDS].reshape(bins, ONSET_BANDS, -1).sum(-1)


class CaptureDelay:
    """Give it every block of this device, and the reference device's `observe` of the same blocks as they come."""

    def __init__(self) -> None:
        self._own: dict[int, np.ndarray] = {}  # onsets by block, until the reference's arrive
        self._levels = np.zeros((0, ONSET_BANDS), "f4")
        self._next_block = -1
        self._total_s = 0.0
        self._least_s = MIN_DELAY_S  # that is worth mending
        self._forget()

    def _forget(self) -> None:
        self._own.clear()
        self._stretch = np.zeros((2, _STRETCH_BLOCKS, BLOCK_FRAMES, ONSET_BANDS), "f4")  # own, reference
        self._stretch_number = -1
        self._products, self._energies = np.zeros(2 * _REACH + 1), np.zeros(2)
        self._peaks: list[int] = []

    def observe(self, block: int, spectra: np.ndarray) -> np.ndarray:
        """(channels, BLOCK_FRAMES, bins) spectra -> (BLOCK_FRAMES, ONSET_BANDS): by how many dB each band rose."""
        levels = 10 * np.log10(total(power(spectra)) @ _grouping(spectra.shape[-1]) + 1e-30)
        before = self._levels if block == self._next_block else levels[:_RISE_FRAMES]
        rise = levels - np.concatenate([before, levels[:-_RISE_FRAMES]])
        self._levels, self._next_block = levels[-_RISE_FRAMES:], block + 1
        self._own[block] = onsets = np.minimum(np.maximum(rise, _RISE_DB[0]), _RISE_DB[1]) - _RISE_DB[0]
        if len(self._own) > _STRETCH_BLOCKS:
            del self._own[next(iter(self._own))]
        return onsets

    def compare(self, block: int, reference: np.ndarray) -> float:
        """Seconds by which this device's audio is late, once that is sure and worth mending; otherwise 0.

        The caller takes the delay out of all later blocks.
        """
        own = self._own.pop(block, None)
        if own is None or reference.shape != own.shape:
            return 0.0
        number, place = divmod(block, _STRETCH_BLOCKS)
        if number != self._stretch_number:
            late_s = self._judge()
            if late_s and abs(self._total_s + late_s) <= MAX_DELAY_S:
                self._total_s += late_s
                # A first verdict may come while the clocks are still settling, so it gets one second look.
                self._least_s = _TRIM_S if abs(late_s) > MIN_DELAY_S else MIN_DELAY_S
                self._forget()
                return late_s
            self._stretch[:], self._stretch_number = 0, number
        self._stretch[:, place] = own, reference
        return 0.0

    def _judge(self) -> float:
        onsets = self._stretch.reshape(2, -1, ONSET_BANDS)
        own, reference = onsets = onsets - onsets.mean(1, keepdims=True)
        padded = np.pad(own, ((_REACH, _REACH), (0, 0)))
        products = sliding_window_view(padded.ravel(), reference.size)[::ONSET_BANDS] @ reference.ravel()
        self._products = _MEMORY * self._products + products
        self._energies = _MEMORY * self._energies + np.square(onsets).sum((1, 2))
        correlation = self._products / (np.sqrt(self._energies.prod()) + 1e-9)

        peak = 1 + int(correlation[1:-1].argmax())
        before, top, after = correlation[peak - 1 : peak + 2]
        rival = correlation[abs(np.arange(len(correlation)) - peak) > _PEAK_FRAMES].max()
        if top < max(_MIN_CORRELATION, _MIN_LEAD * rival) or top <= max(before, after):
            self._peaks = []
            return 0.0
        if abs(int(np.argmax(products)) - peak) <= 1:  # this stretch says so by itself, too
            self._peaks = [earlier for earlier in self._peaks if abs(earlier - peak) <= 1][-_AGREEING_STRETCHES:]
            self._peaks.append(peak)
        # The peak is pointed, so two straight flanks locate it. A parabola would pull it towards a whole frame.
        late_s = float(peak - _REACH + (after - before) / (2 * (top - min(before, after)))) * HOP_S
        return late_s if len(self._peaks) >= _AGREEING_STRETCHES and abs(late_s) > self._least_s else 0.0
