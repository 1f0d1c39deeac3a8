"""What a device asks the referee network about each talker in the table."""

from collections.abc import Callable, Sequence

import numpy as np

from wasn_spp.dsp import trained
from wasn_spp.dsp.networks import Network
from wasn_spp.node_daemon.methods.default.follower import Findings
from wasn_spp.node_daemon.methods.default.records import Record
from wasn_spp.node_daemon.methods.default.streams import UNHEARD_DB

_LONGEST_BLOCKS = 500  # its training scenes were no longer, and it must not be asked about what it has never seen

# From `figures`, (talkers, 2): the chance that the speech which the device calls its own is that talker's, and the
# chance that the device is also nearer to them than their lead is.
Referee = Callable[[np.ndarray], np.ndarray]


def trained_referee() -> Referee:
    network = Network(trained.path(trained.REFEREE))
    return lambda figures: network({"figures": figures}, range(len(figures)))[0]


def figures(findings: Findings, known: Sequence[Record], own: int | None, evidence: float) -> np.ndarray:
    """A row for each talker. `own` is the row of the talker whom this device leads."""
    snr_db, theirs_db = findings.snr_db, findings.leads_snr_db
    led = [0, 0, 0, UNHEARD_DB] if own is None else [10, known[own].led_for, known[own].spoke, snr_db[own]]
    rows = [
        [
            *(record.age, record.led_for, record.spoke, record.together, record.they_alone, record.own_alone),
            *(record.compared, record.closer_db, record.own_blocks, record.own_closer_db, 10 * record.own_activity),
            *led,
            *(evidence, len(known), snr_db[row], snr_db.max() - snr_db[row], theirs_db[row, row]),
            UNHEARD_DB if own is None else theirs_db[row, own],
        ]
        for row, record in enumerate(known)
    ]
    return np.concatenate([findings.likeness(), np.minimum(rows, _LONGEST_BLOCKS)], 1, dtype="f4")
