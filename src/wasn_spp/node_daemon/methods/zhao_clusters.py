"""When Zhao et al.'s one clustering happens: after the devices have heard the same few seconds of speech."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from wasn_spp.dsp import codebook
from wasn_spp.dsp.bands import EDGES
from wasn_spp.dsp.likelihood import itakura_saito_features
from wasn_spp.dsp.noise import MmseTracker
from wasn_spp.dsp.stft import BLOCK_S, HOP_S, bin_count
from wasn_spp.node_daemon.methods.base import Evidence, Setup
from wasn_spp.protocol.average import Contribution, Mean
from wasn_spp.protocol.clustering import ClusterTalkers, NetworkKMeans, tag
from wasn_spp.protocol.talkers import Table

if TYPE_CHECKING:
    from wasn_spp.node_daemon.methods.zhao import ZhaoOptions

_SPEECH_RATIO = 2.5  # power over tracked noise, averaged over the devices; steady noise stays near 1.3
_RATIO_RANGE = (0.01, 1000)  # a weight is above zero, also in digital silence
_PATIENCE_BLOCKS = round(3 / BLOCK_S)  # for devices that are starting up, or for the first centres
_HEARD = "heard/"


def count_problem(devices: int, count: int | None) -> str:
    """Why this many devices cannot be clustered, or nothing."""
    if count is None and devices < 3:
        return f"zhao needs 3 devices to count talkers, and has {devices}. Give the number of talkers with --talkers."
    if count is not None and not 1 <= count <= devices:
        return f"zhao needs at least one talker and a device for each, and has {devices} for --talkers {count}."
    return ""


class Clustering:
    """Listens, runs k-means, and then knows this device's `talker`. A device that comes late takes the nearest one."""

    def __init__(self, setup: Setup, options: "ZhaoOptions") -> None:
        self._setup, self._options, self._tag = setup, options, tag(setup.device)
        self._envelopes = np.concatenate(codebook.load(setup.rate))
        self._tracker = MmseTracker(bin_count(setup.rate))
        self._talkers = ClusterTalkers(setup.device)
        self._pending: dict[int, tuple[np.ndarray, float]] = {}  # features and power of blocks not yet concluded
        self._devices: set[str] = set()
        self._listen()

    def _listen(self) -> None:
        self._sum, self._power, self._frames = np.zeros(len(self._envelopes)), 0.0, 0
        self._blocks = 0  # concluded since listening, or k-means, began
        self.kmeans: NetworkKMeans | None = None

    @property
    def talker(self) -> int | None:
        return self._talkers.talker

    @property
    def _feature(self) -> np.ndarray:
        return (self._sum / self._frames).astype("f4")

    def observe(self, block: int, periodogram: np.ndarray, table: Table) -> Evidence:
        kmeans, proposal = self.kmeans, None
        if self.talker is None and kmeans and kmeans.runs and (kmeans.finished or self._talkers.count):
            proposal = self._talkers.join(block, kmeans.cluster(self._talkers.count), self._power, table)
        if self.talker is not None:
            return Evidence(self._talkers.offer(self._feature))
        if kmeans:
            return Evidence(kmeans.offer(block), proposal)
        self._pending[block] = itakura_saito_features(periodogram, self._envelopes), float(periodogram.mean())
        ratio = periodogram[:, EDGES[0] :].mean() / self._tracker.update(periodogram)[EDGES[0] :].mean()
        # It travels as a weight, because those are exact under either schedule: all devices choose the same stretch.
        heard = Contribution(np.zeros(1, "f4"), float(np.clip(ratio, *_RATIO_RANGE)))
        return Evidence({_HEARD + self._tag: heard}, warning=self._warning())

    def _warning(self) -> str:
        if self._blocks < _PATIENCE_BLOCKS:
            return ""
        problem = "" if self._talkers.count else count_problem(len(self._devices), self._setup.talker_count)
        return problem or f"zhao has no result until it has heard {self._options.listen_s:g} s of speech to cluster by."

    def conclude(self, block: int, means: Mapping[str, Mean], table: Table) -> None:
        self._blocks += 1
        self._talkers.learn(means, table)
        own = self._pending.get(block)
        self._pending = {later: kept for later, kept in self._pending.items() if later > block}
        if self.talker is not None:
            return
        if self.kmeans is None:
            if own:
                self._hear(*own, means)
        elif not self.kmeans.runs and self._blocks > _PATIENCE_BLOCKS:  # a device that was to give a centre has gone
            self._devices.clear()
            self._listen()
        elif not self._talkers.count:
            self.kmeans.learn(block, means)

    def _hear(self, features: np.ndarray, power: float, means: Mapping[str, Mean]) -> None:
        levels = {key.removeprefix(_HEARD): means[key].weight for key in means if key.startswith(_HEARD)}
        begun = NetworkKMeans.is_running(means)
        if not begun and not self._devices.issuperset(levels):  # start again, so that all hear the same stretch
            self._devices.update(levels)
            self._listen()
        needed = round(self._options.listen_s / HOP_S)
        if sum(levels.values()) > _SPEECH_RATIO * len(levels):
            features = features[: needed - self._frames]
            self._sum += features.sum(0)
            self._power, self._frames = self._power + power, self._frames + len(features)
        if self._frames < (1 if begun else needed):
            return
        count, devices = self._setup.talker_count, len(self._devices)
        if self._talkers.count:
            self._talkers.join_nearest(self._feature)
        elif not count_problem(devices, count):
            counts = [count] if count else range(2, min(self._options.max_talkers, devices - 1) + 1)
            self.kmeans = NetworkKMeans(
                self._tag, self._feature, self._devices, counts, self._options.kmeans_iterations, self._options.seed
            )
            self._blocks = 0
