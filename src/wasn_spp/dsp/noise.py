"""The MMSE noise tracker of Gerkmann and Hendriks (2012), driven by speech presence probability."""

import numpy as np

from wasn_spp.dsp.bands import total

TINY = 1e-20  # keeps ratios finite in digital silence; far below the rounding noise of 24-bit audio
_PRIOR_SNR = 10**1.5  # the paper's fixed a priori SNR where speech is present
_STUCK = np.float32(0.01)  # a bin that looks like noise for less than this share of the time is let into the noise
_SPEECH_BINS = 129  # up to 4 kHz
_CALM = 0.85  # the mean chance of absence in noise alone
_SLOWEST_RISE = 0.2  # of the usual rate
_FLOOR_FRAMES = 128
_FLOOR_SHARE = 0.5  # so that unbroken speech seldom lifts the floor above the true noise


class MmseTracker:
    """Tracks the noise PSD of (frames, bins) periodograms. One frame per call is the published rule.

    A `cautious` tracker rises more slowly while much of the spectrum looks like speech, so that reverberation and
    unbroken speech leak into it less.
    """

    def __init__(self, bins: int, smoothing: float = 0.8, cautious: bool = False) -> None:
        self._smoothing, self._cautious = smoothing, cautious  # smoothing is per frame
        self._frames = 0
        self._mean_absence = np.full(bins, 0.5, "f4")
        self._smoothed = np.zeros(bins, "f4")
        self._floors = np.zeros((2, bins), "f4")  # the least since the last start of a stretch, and the one before
        self.psd = np.full(bins, TINY, "f4")
        self.absence = np.ones((1, bins), "f4")  # (frames, bins): the chance of noise alone, in the last call

    def update(self, periodogram: np.ndarray) -> np.ndarray:
        """The (bins,) noise PSD after these frames, which are all judged against the PSD before them."""
        frames = len(periodogram)
        self._frames += frames
        if self._frames <= max(frames, 5):  # the paper starts from the mean of five frames
            self.absence = np.ones_like(periodogram)
            self.psd = self.psd + (periodogram.mean(0) - self.psd) * (frames / self._frames) + TINY
            return self.psd
        snr = np.minimum(periodogram / self.psd, 50)
        absence = (1 + _PRIOR_SNR) / (np.exp(snr * (_PRIOR_SNR / (1 + _PRIOR_SNR))) + (1 + _PRIOR_SNR))
        absent_frames, kept = total(absence), 0.9**frames
        self._mean_absence = self._mean_absence * kept + absent_frames * ((1 - kept) / frames)
        self.absence = np.maximum(absence, (self._mean_absence < _STUCK) * _STUCK)
        change = total(self.absence * (periodogram - self.psd)) * ((1 - self._smoothing**frames) / frames)
        floor: np.ndarray | float = TINY
        if self._cautious:
            calm = float(total(absent_frames[:_SPEECH_BINS])) / (_SPEECH_BINS * frames)
            change = np.minimum(change, change * min(max((calm / _CALM) ** 4, _SLOWEST_RISE), 1))
            floor = self._floor(periodogram, kept)
        self.psd = np.maximum(self.psd + change, floor)
        return self.psd

    def _floor(self, periodogram: np.ndarray, kept: float) -> np.ndarray:
        """The least smoothed power of the last 2 to 4 s. It lifts a cautious tracker when a fan is switched on."""
        frames = len(periodogram)
        self._smoothed = self._smoothed * kept + total(periodogram) * (_FLOOR_SHARE * (1 - kept) / frames)
        if self._frames % _FLOOR_FRAMES < frames:
            self._floors = np.array([self._smoothed, self._floors[0]])
        np.minimum(self._floors, self._smoothed, out=self._floors)
        return self._floors[1] + TINY
