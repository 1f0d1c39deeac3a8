"""When a node takes on its next block: in a fast replay as soon as results allow, otherwise by the clock."""

from math import inf

import numpy as np
from msgspec import Struct

from wasn_spp.dsp.stft import BLOCK_S
from wasn_spp.node_daemon.framing import Framer
from wasn_spp.protocol.live_member import PATIENCE_S, STALE_S, LiveMember

FAST_AHEAD = 2  # in a fast replay, block b + FAST_AHEAD waits for result b and uses exactly its table
_SHED_S = 0.7  # a device that is this far behind skips its audio, to catch up before its blocks go stale
_OVERLOAD_BLOCKS = 64  # a device that was behind for most of about this many blocks cannot keep up


class Turn(Struct, gc=False):
    block: int
    samples: np.ndarray | None
    lost: bool = False  # there should have been samples


class Pace:
    """For a fast replay, where every node observes and concludes in one fixed order."""

    def __init__(self, framer: Framer, blocks: float) -> None:
        self._framer, self.blocks = framer, blocks
        self.block = 0  # the next one to observe
        self.concluded = -1

    @property
    def samples_needed(self) -> int | None:
        needed = self._framer.needed(self.block)
        return needed if self._framer.end < needed and self.block < self.blocks and not self._framer.ended else None

    def due(self, now: float) -> float:
        """When `take` may be called."""
        if self.block >= self.blocks or self.block > self.concluded + FAST_AHEAD:
            return inf
        return now if self.samples_needed is None else inf

    def take(self, now: float) -> Turn:
        self.block += 1
        return Turn(self.block - 1, self._framer.cut(self.block - 1))

    def may_conclude(self, block: int) -> bool:
        return self.block >= min(block + FAST_AHEAD, self.blocks)

    def is_over(self, now: float) -> bool:
        return self.concluded + 1 >= self.blocks

    def time_s(self, now: float) -> float:
        """Network time."""
        return (self.concluded + 1) * BLOCK_S

    def stamp(self, now: float) -> float:
        """Seconds that pass as the audio does, and never leap."""
        return self.time_s(now)

    def latency_ms(self, now: float, block: int) -> int | None:
        return None


class ClockPace(Pace):
    """A block is taken when it has ended and its samples have come, or at its deadline without them."""

    def __init__(self, framer: Framer, blocks: float, member: LiveMember) -> None:
        super().__init__(framer, blocks)
        self._member = member
        self._behind = 0.0

    def _ready_s(self) -> float:
        return self._member.block_end_s(self.block) + max(self._framer.delay_s, 0)

    def _awaits_audio(self, now: float) -> bool:
        return self._framer.flowing(now) and self.samples_needed is not None

    def due(self, now: float) -> float:
        member = self._member
        self.block = max(self.block, member.last_ended(member.clock.time(now) - STALE_S) + 1)
        if self.block >= self.blocks:
            return inf
        return member.clock.local(self._ready_s() + PATIENCE_S * self._awaits_audio(now))

    def take(self, now: float) -> Turn:
        member, framer, block = self._member, self._framer, self.block
        late_s, samples = member.clock.time(now) - self._ready_s(), framer.cut(block)
        self._behind += ((late_s > PATIENCE_S + BLOCK_S) - self._behind) / _OVERLOAD_BLOCKS
        member.overloaded, member.own_delay_s = self._behind > (0.1 if member.overloaded else 0.5), framer.delay_s
        lost = self._awaits_audio(now) or framer.unbroken(now) if samples is None else late_s > _SHED_S
        self.block += 1
        return Turn(block, None if lost else samples, lost)

    def may_conclude(self, block: int) -> bool:
        return block < self.block

    def is_over(self, now: float) -> bool:
        return super().is_over(now) or self.time_s(now) > self._member.block_end_s(self.blocks) + STALE_S

    def time_s(self, now: float) -> float:
        return self._member.clock.time(now)

    def stamp(self, now: float) -> float:
        return now

    def latency_ms(self, now: float, block: int) -> int | None:
        """From when the block's last sample could first have reached this device."""
        return round(1000 * (self.time_s(now) - self._member.block_end_s(block) - self._framer.delay_s))
