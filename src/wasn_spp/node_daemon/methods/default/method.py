"""One block's way through the default method."""

from collections.abc import Collection, Mapping

import numpy as np

from wasn_spp.dsp import trained
from wasn_spp.dsp.listener import Listener
from wasn_spp.dsp.networks import Network
from wasn_spp.dsp.stft import bin_count
from wasn_spp.node_daemon.methods.base import Decision, Evidence, Setup
from wasn_spp.node_daemon.methods.default.decider import Decider
from wasn_spp.node_daemon.methods.default.feeder import Feeder
from wasn_spp.node_daemon.methods.default.finder import Finder
from wasn_spp.node_daemon.methods.default.follower import Follower, Scout
from wasn_spp.node_daemon.methods.default.referee import Referee, trained_referee
from wasn_spp.protocol.average import Mean
from wasn_spp.protocol.talkers import Table


class DefaultMethod:
    def __init__(self, setup: Setup, scout: Scout | None = None, referee: Referee | None = None) -> None:
        """Training stands in for the two networks that find talkers."""
        self._listener = Listener(setup.rate)
        self._follower = Follower(setup.device, scout or Network(trained.path(trained.SCOUT)))
        self._feeder = Feeder(setup.device, setup.rate, self._follower)
        self._finder = Finder(setup.device, referee or trained_referee(), setup.talker_count)
        self._decider = Decider(bin_count(setup.rate))

    def observe(self, block: int, spectra: np.ndarray | None, table: Table) -> Evidence:
        if spectra is None or not np.count_nonzero(spectra[..., 2]):  # a muted microphone must not vouch for silence
            return Evidence({})
        proposal = self._finder.proposal
        if proposal and proposal.kind == "new":  # so that the talker's first block has a result, if the root agrees
            table = table.apply(proposal)
        shares = self._feeder.offer(block, self._listener.hear(spectra), table)
        return Evidence(shares | self._finder.offer(), proposal)

    def conclude(
        self, block: int, means: Mapping[str, Mean], table: Table, wanted: Collection[int]
    ) -> dict[int, Decision]:
        if findings := self._follower.conclude(block, means, table, hurry=self._finder.alert):
            self._finder.consider(findings, means, table)
        return self._decider.decide(means, table, wanted)

    def membership(self) -> dict[int, float]:
        return self._follower.membership()

    def noise_psd(self) -> np.ndarray:
        return self._listener.tracker.psd
