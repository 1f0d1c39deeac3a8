"""Cutting a device's samples into the network's blocks."""

from math import inf, isfinite

import numpy as np

from wasn_spp.dsp.bands import total
from wasn_spp.dsp.stft import BLOCK_FRAMES, BLOCK_S, HOP_S, hop_length
from wasn_spp.errors import UserError
from wasn_spp.node_daemon.events import MAX_CHANNELS, Audio
from wasn_spp.protocol.clock import Floor, NetworkClock

FIRST_END_S = BLOCK_S + HOP_S  # when block 0 has its last sample
_HISTORY_S = 0.6  # kept behind a block, for when the clock or the capture delay moves the next one back
_SILENCE_S = 0.5  # a card that has delivered nothing for this long is not waited for
_JUMP_S = 0.006  # arrivals that stay this far off their line mean that the card lost samples without saying so


class Framer:
    """The latest unbroken run of samples, numbered on the timeline itself, as in a replay."""

    def __init__(self, rate: int) -> None:
        self.rate, self._hop = rate, hop_length(rate)
        self._length = (BLOCK_FRAMES + 1) * self._hop
        self._pieces: list[np.ndarray] = []
        self._begin = self.end = 0
        self.ended = False
        self.delay_s = 0.0

    def add(self, audio: Audio) -> None:
        channels, count = audio.samples.shape
        if channels > MAX_CHANNELS:
            raise UserError(f"a device may have at most {MAX_CHANNELS} channels, not {channels}: choose some of them")
        if audio.start != self.end or not self._pieces or channels != len(self._pieces[0]):
            self._pieces, self._begin = [], audio.start
        self._pieces.append(audio.samples)
        self.end, self.ended = audio.start + count, False

    def first_sample(self, block: int) -> int:
        return block * BLOCK_FRAMES * self._hop

    def needed(self, block: int) -> int:
        """The block can be cut once `end` has reached this."""
        return self.first_sample(block) + self._length

    def flowing(self, now: float) -> bool:
        """Whether more samples are worth waiting for."""
        return not self.ended

    def unbroken(self, now: float) -> bool:
        """Whether every block should have samples. A recording may start late or have pauses."""
        return False

    def drift_ppm(self) -> float:
        return 0.0

    def cut(self, block: int) -> np.ndarray | None:
        """(channels, samples), or None if any are missing or not finite. A recording's last block is padded."""
        if not self._pieces:
            return None
        first = self.first_sample(block)
        if len(self._pieces) > 1:
            joined = np.concatenate(self._pieces, 1)
            skip = min(max(0, first - round(_HISTORY_S * self.rate) - self._begin), joined.shape[1])
            self._pieces, self._begin = [joined[:, skip:]], self._begin + skip
        if first < self._begin or first >= self.end or (first + self._length > self.end and not self.ended):
            return None
        samples = self._pieces[0][:, first - self._begin : first - self._begin + self._length]
        if samples.shape[1] < self._length:
            samples = np.pad(samples, ((0, 0), (0, self._length - samples.shape[1])))
        return samples if isfinite(total(np.abs(samples), None)) else None


class LiveFramer(Framer):
    """Places a card's samples on the timeline by when they arrive. Drift moves each block's start."""

    def __init__(self, rate: int, clock: NetworkClock) -> None:
        super().__init__(rate)
        self._clock = clock
        self._arrivals = Floor(_JUMP_S)
        self._first_arrived, self._arrived = inf, -inf

    def add(self, audio: Audio) -> None:
        super().add(audio)
        self._arrivals.add(audio.arrived, audio.arrived - self.end / self.rate)
        self._first_arrived, self._arrived = min(self._first_arrived, audio.arrived), audio.arrived

    def first_sample(self, block: int) -> int:
        if not self._arrivals.count:
            return 0
        when = self._clock.local(block * BLOCK_S) + self.delay_s
        return round((when - self._arrivals.at(when)) * self.rate)

    def flowing(self, now: float) -> bool:
        return not self.ended and now - self._arrived < _SILENCE_S

    def unbroken(self, now: float) -> bool:
        return self.flowing(now) and self._first_arrived < now - _SILENCE_S

    def drift_ppm(self) -> float:
        return -1e6 * (self._arrivals.slope + self._clock.skew)
