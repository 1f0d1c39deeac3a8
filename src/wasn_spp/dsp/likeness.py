"""What tells one talker at two devices from two talkers.

In turns, the level at one device over the other's jumps, where a walker's drifts. At once, their envelopes differ.
"""

import numpy as np

from wasn_spp.dsp.bands import LOW_BANDS, total
from wasn_spp.dsp.stft import BLOCK_FRAMES

KEPT_BLOCKS = 96  # of each of two kinds of speech: a known talker's, and what a device calls its own
SOUND = (BLOCK_FRAMES + 1, LOW_BANDS)  # one block at one device: each frame's dB over the noise, then the excess energy
JUMP = 0  # the figure that says by how many dB the latest own speech is louder here, over the lead, than their latest
_LATEST_BLOCKS = 12
_THIRDS = np.repeat(np.eye(3, dtype="f4"), LOW_BANDS // 3, 0) / (LOW_BANDS // 3)
_AGES = np.subtract.outer(*[np.arange(2 * KEPT_BLOCKS)] * 2)
_BEFORE_AND_AFTER = np.array([(_AGES > 0) & (_AGES <= 10), (_AGES <= 0) & (_AGES > -10)], "f4")
# Means are taken in five windows: each kind, the latest of each kind, and all. These pairs are contrasted:
_EARLIER, _LATER = [2, 2, 0, 0, 1], [3, 1, 1, 2, 3]
_TINY = 1e-6


def compare(sounds: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(talkers, figures) that sum up, and (talkers, blocks, figures) for each block. None depends on a device's gain.

    `sounds` is (talkers, blocks, 2, *SOUND), at this device and at the talker's lead, in order of time, with zeros in
    front up to twice KEPT_BLOCKS. `weights` is (talkers, 2, blocks): how far each block counts for either kind.
    """
    talkers, _, blocks = weights.shape
    latest = np.cumsum(weights[..., ::-1] > 0, 2)[..., ::-1] <= _LATEST_BLOCKS
    shares = np.concatenate([weights, weights * latest, total(weights, 1, keepdims=True)], 1)
    heard = shares[:, -1, :, None] > 0
    counts = total(shares, 2)
    shares /= counts[..., None] + _TINY

    def mean(values: np.ndarray) -> np.ndarray:
        return (shares @ values.reshape(talkers, blocks, -1)).reshape(talkers, -1, *values.shape[2:])

    frames, amplitudes = sounds[..., :-1, :], np.sqrt(sounds[..., -1, :])
    levels = total(frames, -2) / BLOCK_FRAMES
    amplitudes /= mean(amplitudes)[:, -1:] + 1e-30
    envelopes = np.stack([amplitudes, levels], 3)  # (talkers, blocks, devices, scales, bands)
    means = mean(envelopes)
    variances = np.abs(mean(envelopes * envelopes) - means * means)
    covariances = mean(envelopes[:, :, 0] * envelopes[:, :, 1]) - means[:, :, 0] * means[:, :, 1]

    ripples = (frames - levels[..., None, :]).reshape(talkers, blocks, 2, -1)  # within a block
    products = ripples @ ripples.swapaxes(2, 3) / ripples.shape[-1]
    ripple_db = np.sqrt(products.diagonal(0, 2, 3))
    rippling_alike = products[..., 0, 1:] / (ripple_db[..., :1] * ripple_db[..., 1:] + 0.1)

    audible = means[:, -1:, :, 1].min(2).clip(0.5, 10)  # how much each band counts
    audible /= total(audible, 2, keepdims=True)
    loudness = total(amplitudes * audible[:, :, None], 3)
    smoothed = np.concatenate([loudness[:, None], _BEFORE_AND_AFTER @ loudness[:, None]], 1) + 0.05
    balance_db, before_db, after_db = (20 * np.log10(smoothed[..., :1] / smoothed[..., 1:])).swapaxes(0, 1)
    usual_db = mean(balance_db)[:, None, :2, 0]
    colour_db = levels[:, :, 0] - levels[:, :, 1]
    colour_db -= total(colour_db * audible, 2, keepdims=True)
    strangeness_db = np.sqrt(np.square(colour_db[:, :, None] - mean(colour_db)[:, None, :2]) @ audible[..., None])

    spectra_db = 20 * np.log10(means[:, :, :, 0] + 0.01)
    known = (counts[:, _EARLIER] * counts[:, _LATER] > 0)[..., None, None]
    changes_db = (spectra_db[:, _LATER] - spectra_db[:, _EARLIER]) * known  # (talkers, pairs, devices, bands)
    changes_db = np.concatenate([changes_db[:, :, :1] - changes_db[:, :, 1:], changes_db], 2)
    change_db = total(changes_db * audible[:, :, None], 3, keepdims=True)
    summary = [
        change_db,
        counts[:, :2],
        10 * total((covariances / (np.sqrt(variances[:, :, 0] * variances[:, :, 1]) + 0.01)) * audible[:, :, None], 3),
        10 * mean(rippling_alike),
        np.sqrt(total(np.square(changes_db - change_db) * audible[:, :, None], 3)),
        total(means[:, :-1, :, 1], 3) / LOW_BANDS,
        np.sqrt(np.abs(total((total(variances, 2) - 2 * covariances)[:, :, 1] * audible, 2))),
    ]
    course = [
        (levels @ _THIRDS).reshape(talkers, blocks, -1),
        ripple_db,
        10 * rippling_alike,
        balance_db - usual_db,
        2 * (after_db - usual_db),
        2 * (after_db - before_db) * (_BEFORE_AND_AFTER @ heard[:, None]).min(1) / 10,  # damped at both ends
        strangeness_db[..., 0],
    ]
    return np.concatenate([part.reshape(talkers, -1) for part in summary], 1), np.concatenate(course, 2) * heard
