"""The speech and noise PSD estimators that Zhao et al. compare, behind one interface."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from wasn_spp.dsp import codebook
from wasn_spp.dsp.minimum_statistics import MinimumStatistics
from wasn_spp.dsp.noise import MmseTracker
from wasn_spp.dsp.psd import ModelPsd, Psds
from wasn_spp.dsp.stft import bin_count

_FULL_ITERATIONS = 20  # of the variational updates, for every pair of codebook entries
_DECISION_MEMORY = 0.98  # Ephraim and Malah's weight for the frame before
_MIN_PRIOR_SNR = 10**-2.5  # the usual floor of -25 dB


class PsdEstimator(Protocol):
    def estimate(self, periodogram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The speech PSD and the noise PSD of the next frames. All three are (frames, bins)."""


class TrackedPsds:
    """A noise tracker, with the decision-directed rule for the speech PSD that it lacks."""

    def __init__(self, tracker: MmseTracker | MinimumStatistics) -> None:
        self._tracker = tracker
        self._cleaned = np.zeros(1, "f4")

    def estimate(self, periodogram: np.ndarray) -> Psds:
        speech, noise = np.empty_like(periodogram), np.empty_like(periodogram)
        for frame, power in enumerate(periodogram):
            noise[frame] = floor = self._tracker.update(power[None])
            expected = _DECISION_MEMORY * self._cleaned + (1 - _DECISION_MEMORY) * np.maximum(power - floor, 0)
            speech[frame] = expected = np.maximum(expected, _MIN_PRIOR_SNR * floor)
            self._cleaned = (expected / (expected + floor)) ** 2 * power
        return Psds(speech, noise)


class TrackedModelPsds:
    """Not in the paper: the MMSE tracker's noise joins the noise codebook, with an informative prior on its gain."""

    def __init__(self, rate: int) -> None:
        self._tracker, self._model = MmseTracker(bin_count(rate)), ModelPsd(codebook.load(rate))

    def estimate(self, periodogram: np.ndarray) -> Psds:
        return self._model.estimate(periodogram, np.array([self._tracker.update(power[None]) for power in periodogram]))


ESTIMATORS: dict[str, Callable[[int], PsdEstimator]] = {  # each is made from the analysis rate
    "model": lambda rate: ModelPsd(codebook.load(rate)),
    "model-full": lambda rate: ModelPsd(codebook.load(rate), best=None, iterations=_FULL_ITERATIONS),
    "model-tracked": TrackedModelPsds,
    "mmse": lambda rate: TrackedPsds(MmseTracker(bin_count(rate))),
    "minimum-statistics": lambda rate: TrackedPsds(MinimumStatistics()),
}
