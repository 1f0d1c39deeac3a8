"""How the scout's novelty adds up to a reason to believe in someone new."""

from math import log
from operator import mul

from wasn_spp.node_daemon.methods.default.follower import Reported

_DECAY = 0.985  # per block, so that stray sounds do not add up to a talker
_SURE_LOG_ODDS, _MOST_EVIDENCE = 4.6, 1.7  # of a chance of 0.99, and what a block then counts


def evidence(novelty: float, doubt: float) -> float:
    """Of one block. Log odds up to `doubt` count for nothing."""
    log_odds = log((novelty + 1e-3) / (1.001 - novelty))
    return _MOST_EVIDENCE * min(max(log_odds - doubt, 0) / (_SURE_LOG_ODDS - doubt), 1)


class Tally:
    """A fading sum of blocks' evidence, and the mean of a figure in dB over the blocks that gave it."""

    def __init__(self) -> None:
        self.evidence = self.mean_db = 0.0

    def add(self, gain: float, db: float) -> None:
        self.evidence = self.evidence * _DECAY + gain
        self.mean_db += (db - self.mean_db) * gain / (self.evidence + 1e-9)


class Hunch:
    """Speech that a lead claims, which fits its talker only loosely here, and sounds about as close here as there.

    Little more shows of someone whom the devices hear much as they hear a known talker. Each table gets a new one.
    """

    _DOUBT = -2.5  # a chance of 0.08
    _EVIDENCE, _CLOSER_DB = 3.0, -1.0
    _NOVEL_BLOCKS = 5  # the referee compares only blocks that are more likely new than not, and guesses on fewer
    _SPEECH_BLOCKS = 400  # then it lapses, or false ones would add up over a long meeting

    def __init__(self) -> None:
        self._closer = Tally()  # of this device, against the leads that claim the speech
        self._speech_blocks, self._novel_blocks = 0.0, 0

    @property
    def holds(self) -> bool:
        judgeable = self._novel_blocks >= self._NOVEL_BLOCKS and self._speech_blocks < self._SPEECH_BLOCKS
        return judgeable and self._closer.evidence > self._EVIDENCE and self._closer.mean_db > self._CLOSER_DB

    def gather(self, reported: Reported) -> None:
        for present, activities, closer_db, novelty in zip(
            reported.present, reported.activity, reported.closer_db, reported.novelty, strict=True
        ):
            claimed = max(activities, default=0)
            self._speech_blocks += claimed
            self._novel_blocks += novelty > 0.5
            gain = all(present) * claimed * evidence(novelty, self._DOUBT)
            self._closer.add(gain, sum(map(mul, activities, closer_db)) / sum(activities) if gain else 0)
