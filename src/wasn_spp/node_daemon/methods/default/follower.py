"""One device's knowledge of the talkers in the table: how it hears each, and what they leave unexplained."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wasn_spp.dsp.bands import EDGES, LOW_BANDS, decibels, linear, total
from wasn_spp.dsp.likeness import SOUND
from wasn_spp.dsp.listener import Observation
from wasn_spp.dsp.mixing import TAIL_DECAY, Crosstalk, ReceivedPower, Sources, carried_over, running_mean
from wasn_spp.dsp.networks import PITCH_BINS
from wasn_spp.dsp.stft import BLOCK_FRAMES
from wasn_spp.node_daemon.methods.default import streams
from wasn_spp.node_daemon.methods.default.streams import UNHEARD_DB, Leads
from wasn_spp.node_daemon.pacing import FAST_AHEAD
from wasn_spp.protocol.average import Mean
from wasn_spp.protocol.talkers import Table

LAG_BLOCKS = 4  # a lead reports on the block this far back, which it has concluded however the node is driven
BATCH_BLOCKS = 8  # are judged together, at little more than the cost of one
_LOUD = 4.0  # times the noise
_KEPT_BLOCKS = 24  # more than can await their result
_WIDTHS = np.diff(EDGES)[:LOW_BANDS].astype("f4")

Scout = Callable[[dict[str, np.ndarray]], list[np.ndarray]]


@dataclass(slots=True)
class Heard:
    """One block at this device. All but the observation is set once the block has been judged."""

    observation: Observation
    # Void after the talkers change:
    cells: np.ndarray | None = None  # of its Sources
    sounds: np.ndarray | None = None  # (1 + talkers, *SOUND): at this device, and at each lead if none is missing
    power: float = 0.0  # above the noise, in all low bands
    novelty: float = 0.0
    closeness_db: float = 0.0


class Reported(NamedTuple):
    """The blocks that the leads have now reported on. Lists go by block, and then by talker as in the table."""

    present: list[list[bool]]  # whose lead was heard from
    activity: list[list[float]]
    share: list[list[float]]  # how surely each talker was what this device heard
    closer_db: list[list[float]]  # this device's closeness to what it heard, less each lead's
    novelty: list[float]  # this device's
    sounds: list[np.ndarray | None]


class Findings(NamedTuple):
    """What a few blocks tell the talker finder."""

    novelty: list[float]  # the chance of speech near this device that the other leads' talkers do not explain
    closeness_db: list[float]  # to whatever it hears; only differences between devices mean anything
    reported: Reported  # LAG_BLOCKS earlier
    snr_db: np.ndarray  # (talkers,) how this device hears each
    leads_snr_db: np.ndarray  # (leads, talkers) how each lead does


class Follower:
    def __init__(self, device: str, scout: Scout) -> None:
        self._device, self._scout = device, scout
        self.heard: dict[int, Heard] = {}  # by block, oldest first
        self._next = 0  # the block after the last one heard
        self._waiting: dict[int, Mapping[str, Mean]] = {}  # concluded, and not yet judged
        self._crosstalk, self._received = Crosstalk(), ReceivedPower()
        self._table = Table()
        self._pairs: list[tuple[int, str]] = []
        self._own: int | None = None  # the row of the talker that this device leads
        self._unstarted: set[tuple[int, str]] = set()  # leads from which nothing has arrived yet
        self._tails = np.zeros((0, LOW_BANDS), "f4")
        self._powers = self.snr_db = np.zeros(0)
        self.leads_snr_db = np.zeros((0, 0))  # how each lead hears each talker

    @property
    def ids(self) -> list[int]:
        """Of the talkers that `snr_db` and `leads_snr_db` are about."""
        return [id for id, _ in self._pairs]

    def membership(self) -> dict[int, float]:
        return dict(zip(self.ids, self._powers.tolist(), strict=True))

    def hear(self, block: int, observation: Observation) -> None:
        self.heard[block], self._next = Heard(observation), block + 1
        if len(self.heard) > _KEPT_BLOCKS:
            del self.heard[next(iter(self.heard))]

    def conclude(self, block: int, means: Mapping[str, Mean], table: Table, hurry: bool = False) -> Findings | None:
        """None while blocks are left to wait for their batch, and if this device had no audio in them."""
        if block in self.heard and streams.ALL in means:
            self._waiting[block] = means
        if not self._waiting:
            return None
        owed = self._own is not None and next(iter(self._waiting)) + LAG_BLOCKS <= self._next
        ripe = self._own is None and (block % BATCH_BLOCKS == 0 or len(self._waiting) >= BATCH_BLOCKS)
        first_words = not table.talkers and block in self._waiting and _is_loud(self.heard[block].observation)
        in_time = self._next - block <= FAST_AHEAD  # hurrying would make a busy device later still
        if not (((hurry or first_words) and in_time) or owed or ripe or table != self._table):
            return None
        waiting, self._waiting = {b: kept for b, kept in self._waiting.items() if b in self.heard}, {}
        return self._judge(list(waiting), list(waiting.values()), table) if waiting else None

    def _judge(self, blocks: list[int], means: list[Mapping[str, Mean]], table: Table) -> Findings:
        heard, leads = [self.heard[block] for block in blocks], streams.read_leads(means, table)
        self._scout_blocks(heard, streams.read_all(means), leads, table)
        earlier = [self.heard.get(block - LAG_BLOCKS) for block in blocks]
        activity, closeness_db, loudness_db = leads.reports
        loudness = linear(loudness_db) * leads.present
        if table.talkers:
            self._learn(earlier, activity, loudness)
            self._weigh(heard[-1].observation.noise, leads)
        parts = self._powers * loudness * [[then is not None] for then in earlier]
        reported = Reported(
            leads.present.tolist(),
            activity.tolist(),
            (activity * parts / (total(parts, 1, keepdims=True) + 1e-30)).tolist(),
            ([[then.closeness_db if then else 0] for then in earlier] - closeness_db).tolist(),
            [then.novelty if then else 0 for then in earlier],
            [then.sounds if then else None for then in earlier],
        )
        novelty, own_closeness_db = [now.novelty for now in heard], [now.closeness_db for now in heard]
        return Findings(novelty, own_closeness_db, reported, self.snr_db, self.leads_snr_db)

    def _scout_blocks(self, heard: list[Heard], everyone_db: np.ndarray, leads: Leads, table: Table) -> None:
        """Fit the leads' energies to this device's, and ask the scout about what is left."""
        observations = [now.observation for now in heard]
        energy, noise = _low_bands(observations)
        lead_noise = linear(leads.noise_db)
        self._follow(table, noise[-1], lead_noise[-1], leads.present[-1].tolist())
        sources = self._sources(np.maximum(linear(leads.bands_db) - 1, 0) * lead_noise[:, :, None])
        inputs = {
            "own": np.array([each.levels_db for each in observations]),
            "pitch": np.array([each.fine_db[:, PITCH_BINS] for each in observations]),
            "room": np.concatenate([everyone_db[..., :LOW_BANDS], self._crosstalk.explain(sources, noise)], 1),
        }
        excess, sounds = energy - noise, np.empty((len(heard), 1 + len(table.talkers), *SOUND), "f4")
        sounds[:, 0, :-1], sounds[:, 0, -1] = inputs["own"][:, :-1, :LOW_BANDS], np.maximum(excess, 0)
        sounds[:, 1:, :-1], sounds[:, 1:, -1] = leads.bands_db, sources.cells[:, :, 0]
        powers, scores = (excess @ _WIDTHS).tolist(), self._scout(inputs)[0].tolist()
        for row, (now, present) in enumerate(zip(heard, leads.present.tolist(), strict=True)):
            now.cells, now.sounds, now.power = sources.cells[row], sounds[row] if all(present) else None, powers[row]
            now.novelty, now.closeness_db = scores[row]

    def _sources(self, direct: np.ndarray) -> Sources:
        if self._own is not None:
            direct[:, self._own] = 0  # a lead's own talker is what the others leave unexplained
        means = total(direct, 2) / BLOCK_FRAMES
        tails = running_mean(self._tails, means, TAIL_DECAY)
        self._tails = tails[-1]
        return Sources(direct, np.concatenate([means[:, :, None], tails[:-1, :, None]], 2))

    def _learn(self, earlier: list[Heard | None], activity: np.ndarray, loudness: np.ndarray) -> None:
        """From the blocks that the leads have now reported on."""
        usable = {row: then for row, then in enumerate(earlier) if then and then.cells is not None}
        if not usable:
            return
        if len(usable) < len(earlier):
            activity, loudness = activity[list(usable)], loudness[list(usable)]
        cells = np.array([then.cells for then in usable.values()])
        energy, noise = _low_bands([then.observation for then in usable.values()])
        self._crosstalk.learn(cells, energy, noise, activity)
        self._received.learn(loudness, activity, np.array([then.power for then in usable.values()]))

    def _weigh(self, noise: np.ndarray, leads: Leads) -> None:
        self._powers, self.leads_snr_db = self._received.solve(), leads.snr_db[-1]
        level = np.exp(total(np.log(noise[:LOW_BANDS])) / LOW_BANDS) * (EDGES[LOW_BANDS] - EDGES[0])
        self.snr_db = decibels(self._powers / level, UNHEARD_DB)

    def _follow(self, table: Table, noise: np.ndarray, lead_noise: np.ndarray, present: list[bool]) -> None:
        """Keep what is known about each talker through a change of the table. A new lead is a new source."""
        if table == self._table and not self._unstarted:
            return
        self._table, pairs = table, [(talker.id, talker.lead) for talker in table.talkers]
        missing = {pair for pair, here in zip(pairs, present, strict=True) if not here}
        if pairs == self._pairs and self._unstarted <= missing:
            return
        self._unstarted = {pair for pair in missing if pair in self._unstarted or pair not in self._pairs}
        self._crosstalk.follow([(pair, pair in self._unstarted) for pair in pairs], noise / lead_noise)
        self._tails = carried_over(self._tails, self._pairs, pairs, np.zeros((len(pairs), LOW_BANDS), "f4"))
        self._pairs, self._own = pairs, next((row for row, (_, lead) in enumerate(pairs) if lead == self._device), None)
        self._received.follow(self.ids)
        self._powers = self.snr_db = np.zeros(len(pairs))
        for kept in self.heard.values():
            kept.cells = kept.sounds = None


def _is_loud(observation: Observation) -> bool:
    return bool(total(observation.energy / observation.noise) > _LOUD * len(observation.noise))


def _low_bands(observations: list[Observation]) -> np.ndarray:
    """(2, blocks, LOW_BANDS): energy and noise."""
    return np.array([(each.energy, each.noise) for each in observations]).swapaxes(0, 1)[..., :LOW_BANDS]
