"""What the default method averages: the keys, and the layout of their arrays.

`all`: every device, in bands. `lead/ID`: a talker's lead device alone. `near/ID`: the devices near a talker, per bin;
only the decision reads it, so it goes down only towards subscribers. `rivals`: the devices that hear someone new.
"""

from collections.abc import Mapping, Sequence
from operator import mul
from typing import NamedTuple

import numpy as np

from wasn_spp.dsp.bands import BANDS, LOW_BANDS, decibels
from wasn_spp.dsp.listener import Observation
from wasn_spp.dsp.stft import BLOCK_FRAMES
from wasn_spp.protocol.average import Contribution, Mean
from wasn_spp.protocol.messages import ON_DEMAND
from wasn_spp.protocol.talkers import MAX_TALKERS, Table

ALL, RIVALS = "all", "rivals"
UNHEARD_DB = -30.0  # a talker this far under the noise is not there
_FINE_STEP_DB = 3.0  # its error is a sixth of the periodogram's own scatter
_CELLS = BLOCK_FRAMES * LOW_BANDS
_NOISE_OFFSET_DB = 40  # centres the levels that audio can have on the quantiser's range
_REPORT_SCALES = 100, 4, 1
_NOISE_END = _CELLS + LOW_BANDS
_REPORT_END = _NOISE_END + len(_REPORT_SCALES)
_REPORT_UNITS = 1 / np.array(_REPORT_SCALES, "f4")
_NO_LEAD = np.zeros(_REPORT_END + MAX_TALKERS, "f4")


class Report(NamedTuple):
    """What a lead says about a block that it has already judged."""

    activity: float  # the chance that its talker spoke
    closeness_db: float  # the scout's
    loudness_db: float  # against the talker's usual level


class Near(NamedTuple):
    """One block's means for the talkers of whom any device sent spectra."""

    rows: list[int]  # in the table
    fine_db: np.ndarray  # (rows, frames, bins)
    model_db: np.ndarray  # (rows, 3, BANDS): the two PSDs and the noise's shape
    weights: list[float]


class Leads(NamedTuple):
    """The leads' arrays for a few blocks, in the order of the table. A missing lead looks silent."""

    present: np.ndarray  # (blocks, talkers) bool
    bands_db: np.ndarray  # (blocks, talkers, frames, LOW_BANDS) over the noise
    noise_db: np.ndarray  # (blocks, talkers, LOW_BANDS)
    reports: np.ndarray  # (3, blocks, talkers): the fields of Report
    snr_db: np.ndarray  # (blocks, leads, talkers): how each lead hears each talker


def all_share(observation: Observation) -> dict[str, Contribution]:
    return {ALL: Contribution(observation.levels_db[:-1], 1.0, 1.0)}


def near_share(talker: int, observation: Observation, psds_db: np.ndarray, weight: float) -> dict[str, Contribution]:
    values = np.concatenate([observation.fine_db, psds_db, observation.levels_db[-1]], axis=None)
    return {f"{ON_DEMAND}near/{talker}": Contribution(values, weight, _FINE_STEP_DB)}


def lead_share(talker: int, observation: Observation, report: Report, snr_db: list[float]) -> dict[str, Contribution]:
    parts = [
        observation.levels_db[:-1, :LOW_BANDS],
        decibels(observation.noise[:LOW_BANDS], -160) + _NOISE_OFFSET_DB,
        [*map(mul, _REPORT_SCALES, report), *snr_db, *[0] * (MAX_TALKERS - len(snr_db))],
    ]
    return {f"lead/{talker}": Contribution(np.concatenate(parts, axis=None, dtype="f4"), 1.0, 1.0)}


def read_all(blocks: Sequence[Mapping[str, Mean]]) -> np.ndarray:
    """(blocks, frames, BANDS)"""
    return np.array([means[ALL].values for means in blocks])


def read_near(means: Mapping[str, Mean], table: Table) -> Near | None:
    found = {row: mean for row, t in enumerate(table.talkers) if (mean := means.get(f"{ON_DEMAND}near/{t.id}"))}
    if not found:
        return None
    values = np.array([mean.values for mean in found.values()])
    fine, model = values[:, : -3 * BANDS], values[:, -3 * BANDS :]
    weights = [mean.weight for mean in found.values()]
    return Near(list(found), fine.reshape(len(found), BLOCK_FRAMES, -1), model.reshape(-1, 3, BANDS), weights)


def read_leads(blocks: Sequence[Mapping[str, Mean]], table: Table) -> Leads:
    keys, shape = [f"lead/{talker.id}" for talker in table.talkers], (len(blocks), len(table.talkers))
    found = [means.get(key) for means in blocks for key in keys]
    rows = np.array([mean.values if mean else _NO_LEAD for mean in found], "f4").reshape(*shape, len(_NO_LEAD))
    return Leads(
        np.array([mean is not None for mean in found], bool).reshape(shape),
        rows[..., :_CELLS].reshape(*shape, BLOCK_FRAMES, LOW_BANDS),
        rows[..., _CELLS:_NOISE_END] - _NOISE_OFFSET_DB,
        (rows[..., _NOISE_END:_REPORT_END] * _REPORT_UNITS).transpose(2, 0, 1),
        rows[..., _REPORT_END : _REPORT_END + len(keys)],
    )
