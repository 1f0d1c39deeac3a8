"""Cleaning and judging a device's channels. Every test compares them with each other, since gains differ widely."""

from math import isfinite

import numpy as np

from wasn_spp.dsp.bands import total

SILENT_DB = -200.0  # stands for exact zeros
NO_SIGNAL = "no signal: the input gives only zeros. Unmute it, and check that this program may use the microphone"
_REVIEW_S = 1.0
_OFFSET_S = 0.5  # time constant of the DC offset's estimate
_DEAD_DB = 40.0  # below the loudest channel; microphones of one array are within a few dB
_STEADY_DB, _LIVELY_DB = 3.0, 10.0  # a level's range in one review: of electrical noise, and of a room with a sound
_FULL_SCALE = 0.999
_CLIPPED_SHARE = 0.15  # of chunks; one bang on the table is not a wrong gain


class ChannelWatch:
    def __init__(self, numbers: tuple[int, ...], rate: int) -> None:
        """`numbers` are the card's own for the channels, as messages name them."""
        self._numbers, self._rate = numbers, rate
        self.levels_db = (SILENT_DB,) * len(numbers)  # RMS against full scale, over the last review
        self.faults: tuple[str, ...] = ()
        self._offset: np.ndarray | None = None
        self._noisy = np.zeros(len(numbers), bool)
        self._powers: list[np.ndarray] = []
        self._seen = self._clipped = 0

    def clean(self, samples: np.ndarray) -> np.ndarray:
        """(channels, n) -> the same without DC offset or non-finite values, and with noisy channels muted."""
        count, sums = samples.shape[1], total(samples, 1, keepdims=True)
        if not isfinite(total(sums, None)):
            return self.clean(np.nan_to_num(samples, posinf=0, neginf=0).clip(-1, 1))
        lows, highs = np.minimum.reduce(samples, 1).tolist(), np.maximum.reduce(samples, 1).tolist()
        mean = sums / count
        self._offset = mean if self._offset is None else self._offset
        self._offset += (mean - self._offset) * min(1.0, count / (self._rate * _OFFSET_S))
        cleaned = samples - self._offset
        for channel, (low, high) in enumerate(zip(lows, highs, strict=True)):
            if low == high:
                cleaned[channel] = 0

        self._powers.append(total(cleaned * cleaned, 1) / count)
        self._clipped += max(max(highs), -min(lows)) >= _FULL_SCALE
        self._seen += count
        if self._seen >= _REVIEW_S * self._rate:
            self._review(samples)
        cleaned[self._noisy] = 0
        return cleaned

    def _review(self, latest: np.ndarray) -> None:
        powers = np.maximum(np.array(self._powers, float), 10 ** (SILENT_DB / 10))
        level, least, most = 10 * np.log10([powers.mean(0), powers.min(0), powers.max(0)])
        clipping = self._clipped > _CLIPPED_SHARE * len(powers)
        self._powers, self._seen, self._clipped = [], 0, 0
        self.levels_db = tuple(level.round(1).tolist())

        # Noise in place of a microphone would drown the others. It shows by staying level while they hear something.
        steady = most - least < _STEADY_DB
        lively = (most - least > _LIVELY_DB) & (least > SILENT_DB)
        drowns = least > most[lively].max() if lively.any() else False
        self._noisy = steady & (drowns | (self._noisy & (least > level.min() + _LIVELY_DB)))
        dead = (level <= SILENT_DB) | (level < level[~self._noisy].max() - _DEAD_DB)

        faults = ["the input clips. Lower its gain"] if clipping else []
        first_with: dict[bytes, int] = {}
        for channel, number in enumerate(self._numbers):
            original = first_with.setdefault(latest[channel].tobytes(), number)
            if self._noisy[channel]:
                faults.append(f"channel {number} gives loud noise and is muted. Check its microphone")
            elif dead[channel]:
                faults.append(f"channel {number} is dead. Check it, or leave it out of `channels`")
            elif original != number and latest[channel].any():
                faults.append(f"channel {number} is a copy of channel {original}. Leave it out of `channels`")
        self.faults = (NO_SIGNAL,) if level.max() <= SILENT_DB else tuple(faults)
