"""What one device makes of its own audio. Levels are taken over its own noise, so microphone gain drops out."""

from typing import NamedTuple

import numpy as np

from wasn_spp.dsp import codebook
from wasn_spp.dsp.bands import BANDS, EDGES, averaging, decibels, total
from wasn_spp.dsp.noise import TINY, MmseTracker
from wasn_spp.dsp.psd import ModelPsd
from wasn_spp.dsp.spatial import Whitener
from wasn_spp.dsp.stft import BLOCK_FRAMES, bin_count, power

FLOOR_DB, CEILING_DB = -6.0, 60.0  # outside these, the ratio to the noise says nothing more about speech
_NOISE_SMOOTHING = 0.96  # slower than the published 0.8: a steadier reference, into which less speech leaks
_BAND_FLOOR_DB = -12.0
_SHAPE_TOP = 1e3  # the noise's loudest band, which puts its faintest at 1 / _SHAPE_TOP


class Observation(NamedTuple):
    """One block. Bands that the analysis rate lacks are at 0 dB."""

    fine_db: np.ndarray  # (frames, bins) over the tracked noise
    levels_db: np.ndarray  # (frames + 1, BANDS): each frame over the tracked noise, then that noise's shape
    noise: np.ndarray  # (bands,) the tracked noise PSD
    energy: np.ndarray  # (bands,) the periodogram's mean over the block


class Listener:
    def __init__(self, rate: int) -> None:
        bins, cells = bin_count(rate), (BLOCK_FRAMES + 1) * BANDS
        self._to_bands = averaging(bins)
        self._whitener = Whitener()
        self.tracker = MmseTracker(bins, _NOISE_SMOOTHING, cautious=True)
        # All ratios lie in one array, so that they are limited and turned into decibels together.
        self._ratios, bands = np.ones(cells + BLOCK_FRAMES * bins, "f4"), self._to_bands.shape[1]
        levels, self._fine = self._ratios[:cells].reshape(-1, BANDS), self._ratios[cells:].reshape(-1, bins)
        self._bands, self._shape = levels[:-1, :bands], levels[-1, :bands]
        self._fine[:], self._bands[:], self._shape[:] = 10 ** (FLOOR_DB / 10), 0, 1 / _SHAPE_TOP
        self._floors = self._ratios.copy()

    def hear(self, spectra: np.ndarray) -> Observation:
        """From (channels, BLOCK_FRAMES, bins) spectra."""
        periodogram = fine = power(spectra[0]) if len(spectra) == 1 else total(power(spectra)) / len(spectra)
        energies = periodogram @ self._to_bands
        if energies[0, 0] and energies[-1, 0]:  # digital silence says nothing about the room's noise
            self.tracker.update(periodogram)
            if len(spectra) > 1:
                fine = self._whitener.power(spectra, self.tracker.absence)
        noise = self.tracker.psd @ self._to_bands + TINY
        energies = np.maximum(energies, noise * 10 ** (_BAND_FLOOR_DB / 10))
        np.divide(energies, noise, self._bands)
        np.divide(noise, max(noise.tolist()) / _SHAPE_TOP, self._shape)
        np.divide(fine, self.tracker.psd, self._fine)
        db = np.minimum(10 * np.log10(np.maximum(self._ratios, self._floors)), CEILING_DB)
        levels_db, fine_db = db[: -self._fine.size].reshape(-1, BANDS), db[-self._fine.size :].reshape(BLOCK_FRAMES, -1)
        return Observation(fine_db, levels_db, noise, total(energies) / BLOCK_FRAMES)


class BandPsds:
    """The model-based speech and noise PSDs of a block, in bands."""

    def __init__(self, rate: int) -> None:
        to_bands = averaging(bin_count(rate))
        books = codebook.Codebooks(*(book @ to_bands for book in codebook.load(rate)))
        self._model = ModelPsd(books, counts=2 * np.diff(EDGES)[: to_bands.shape[1]].astype("f4"))

    def estimate(self, observation: Observation) -> np.ndarray:
        """(2, BANDS) in dB over the tracked noise."""
        psds, noise = self._model.estimate(observation.energy[None], observation.noise[None]), observation.noise
        levels = np.zeros((2, BANDS), "f4")
        levels[:, : len(noise)] = np.minimum(decibels(np.concatenate(psds) / noise, _BAND_FLOOR_DB), CEILING_DB)
        return levels
