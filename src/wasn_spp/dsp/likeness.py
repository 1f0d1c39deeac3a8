"""What tells one talker at two devices from two talkers: in turns their levels, and at once their envelopes."""

from collections.abc import Sequence

import numpy as np

from wasn_spp.dsp.bands import LOW_BANDS, total
from wasn_spp.dsp.mixing import carried_over

_MEMORY_BLOCKS = np.array([100, 40, 12], "f4")  # of three kinds of speech: theirs, this device's own, and their latest


def envelopes(excess: np.ndarray, levels_db: np.ndarray) -> np.ndarray:
    """(..., 2, LOW_BANDS) amplitudes and levels, from energies above the noise and each frame's dB over it."""
    return np.concatenate(
        [np.sqrt(excess)[..., None, :], total(levels_db, -2, keepdims=True) / levels_db.shape[-2]], -2
    )


class Likeness:
    """Compares this device's envelopes with each lead's, during the lead's speech and during what it calls its own."""

    def __init__(self) -> None:
        self._keys: Sequence[object] = ()
        self._moments = np.zeros(
            (0, 3, 2, LOW_BANDS, 9), "f4"
        )  # talkers, kinds, scales, bands, (1, here, there) squared

    def follow(self, keys: Sequence[object]) -> None:
        fresh = np.zeros((len(keys), *self._moments.shape[1:]), "f4")
        self._moments, self._keys = carried_over(self._moments, self._keys, keys, fresh), keys

    def learn(self, here: np.ndarray, there: np.ndarray, activity: np.ndarray, novelty: np.ndarray) -> None:
        """From (blocks, ...) and (blocks, talkers, ...) `envelopes`, who spoke, and whether its own talker did."""
        blocks, talkers = activity.shape
        seen, weights = np.empty((talkers, *here.shape, 3), "f4"), np.empty((talkers, 3, blocks), "f4")
        seen[..., 0], seen[..., 1], seen[..., 2] = 1, here, there.swapaxes(0, 1)
        weights[:, 1], weights[:, ::2] = novelty, activity.T[:, None] * (1 - novelty)
        weights *= weights
        products = (seen[..., None] * seen[..., None, :]).reshape(talkers, blocks, -1)
        self._moments *= (1 - total(weights, 2) / _MEMORY_BLOCKS)[..., None, None, None]
        self._moments += (weights @ products).reshape(self._moments.shape)

    def measure(self) -> np.ndarray:
        """(talkers, figures), for the referee. None depends on a microphone's gain."""
        moments = self._moments.astype("f8")
        moments = np.concatenate([moments, moments[:, :1] + moments[:, 1:2]], 1)  # a fourth kind: either's speech
        blocks, means = moments[:, :, 0, 0, 0], moments / (moments[..., :1] + 1e-30)
        here, there, both = (means[..., 3 * i + j] - means[..., i] * means[..., j] for i, j in ((1, 1), (2, 2), (1, 2)))
        correlation = (both / np.sqrt(np.abs(here * there) + 1e-100)).clip(-1, 1).mean(3)
        # This device's amplitude over the lead's: during its own speech, against that during theirs
        ratio_db = 20 * np.log10((means[:, :3, 0, :, 1] + 1e-30) / (means[:, :3, 0, :, 2] + 1e-30))
        contrast_db = (ratio_db[:, 1:2] - ratio_db[:, ::2]).clip(-30, 30) * (blocks[:, :3].min(1) > 0)[:, None, None]
        figures = [
            blocks[:, :2],
            10 * correlation.reshape(len(blocks), -1),
            contrast_db.mean(2),
            contrast_db.std(2),
            means[:, :3, 1, :, 1:3].mean(2).reshape(len(blocks), -1),
            np.sqrt(np.abs(here + there - 2 * both)[:, :3, 1].mean(2)),  # how far the two levels scatter apart
        ]
        return np.concatenate(figures, 1, dtype="f4")
