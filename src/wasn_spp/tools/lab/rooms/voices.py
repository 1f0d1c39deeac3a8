"""Dry speech: who has the floor when, and voices that are exactly silent in their pauses."""

from collections.abc import Iterable

import numpy as np
from scipy import ndimage

from wasn_spp.tools.lab.rooms.corpus import CORPUS_RATE
from wasn_spp.tools.lab.rooms.signals import Rng, at_speed, coloured, excerpt, log_uniform, swell, unit

GATE_DB = -23.0  # below the clip's mean power: a recording's own hiss and breath are not speech
GATE_SMOOTH_MS, GATE_HOLD_MS, GATE_RAMP_MS = 20, 83, 10

Turn = tuple[int, float, float]  # talker, start and end in seconds


def gated(speech: np.ndarray, rate: int) -> np.ndarray:
    """Speech with exact zeros in its pauses. Digital silence in it does not lower the threshold."""
    step = rate // 1000
    cells = np.pad(speech, (0, -len(speech) % step)).reshape(-1, step)
    energy = np.einsum("ij,ij->i", cells, cells)
    loud = ndimage.uniform_filter1d(energy, GATE_SMOOTH_MS) > 10 ** (GATE_DB / 10) * energy.sum() / max(
        np.count_nonzero(energy), 1
    )
    gate = np.convolve(ndimage.maximum_filter1d(loud, GATE_HOLD_MS), np.ones(GATE_RAMP_MS, "f4") / GATE_RAMP_MS)
    return (cells * gate[GATE_RAMP_MS // 2 :][: len(cells), None]).ravel()[: len(speech)]


def spans_of(talker: int, turns: Iterable[Turn]) -> list[tuple[float, float]]:
    return [(start_s, end_s) for who, start_s, end_s in turns if who == talker]


def speak(voice: np.ndarray, spans_s: Iterable[tuple[float, float]], length: int, rate: int) -> np.ndarray:
    """A track of `length` samples. The gated `voice` goes on from span to span, and starts again when it ends."""
    track, said = np.zeros(length, "f4"), 0
    for start_s, end_s in spans_s:
        span = track[round(start_s * rate) : round(end_s * rate)]
        span[:] = np.resize(np.roll(voice, -said), len(span))
        said += len(span)
        ramp = np.linspace(0, 1, min(GATE_RAMP_MS * rate // 1000, len(span)))
        span[: len(ramp)] *= ramp
        span[len(span) - len(ramp) :] *= ramp[::-1]
    return track


def conversation(rng: Rng, talkers: int, seconds: float, turn_s: float = 2.5, gap_s: float = 0.0) -> list[Turn]:
    """Turns of about turn_s, in rounds so that everyone speaks, about gap_s apart. A negative gap is an overlap."""
    turns: list[Turn] = []
    waiting: list[int] = []
    now = rng.uniform(0.2, 0.8)
    while talkers and now < seconds:
        waiting = waiting or list(rng.permutation(talkers))
        length = turn_s * log_uniform(rng, 0.55, 1.7)
        turns.append((waiting.pop(), now, now + length))
        now += max(length + gap_s + rng.uniform(-0.8, 0.8), length / 3)
    return turns


def random_turns(rng: Rng, talkers: int, seconds: float) -> list[Turn]:
    """Everyone at once, brisk turns or monologues, with silences and interjections."""
    if rng.random() < (0.3 if talkers > 1 else 0.12):
        return [(talker, rng.uniform(0, 3) * (rng.random() < 0.4), seconds) for talker in range(talkers)]
    turn_s = log_uniform(rng, 1.3, 4) if rng.random() < 0.75 else rng.uniform(5, 12)
    gap_s = rng.uniform(-0.5, 0.6) if rng.random() < (0.7 if talkers > 1 else 0.4) else rng.uniform(0.6, 4)
    turns = conversation(rng, talkers, seconds, turn_s, gap_s)
    if rng.random() < 0.3:
        quiet_from = rng.uniform(0, 0.8 * seconds) * (rng.random() < 0.7)
        pause = rng.uniform(0.1, 0.4) * seconds
        turns = [
            (who, start + pause * (start > quiet_from), end + pause * (start > quiet_from)) for who, start, end in turns
        ]
    if talkers and rng.random() < 0.5:
        starts = rng.uniform(0, seconds, rng.poisson(seconds / 6))
        turns += [(int(rng.integers(talkers)), start, start + rng.uniform(0.2, 0.9)) for start in starts]
    return turns


def with_latecomers(rng: Rng, turns: list[Turn], talkers: int, seconds: float) -> list[Turn]:
    """All but one talker join at some time. Until then, one who is already there takes their turns."""
    joins_s = np.sort(rng.uniform(0, 0.9 * seconds, talkers)) * (np.arange(talkers) > 0)
    late: list[Turn] = []
    for who, start_s, end_s in turns:
        if start_s < joins_s[who]:
            late.append((int(np.searchsorted(joins_s, start_s, "right")) - 1, start_s, min(end_s, joins_s[who])))
        if end_s > joins_s[who]:
            late.append((who, max(start_s, joins_s[who]), end_s))
    return late


def random_voice(rng: Rng, speech: np.ndarray, length: int, rate: int) -> np.ndarray:
    """Up to `length` gated samples of a corpus voice, at another pitch, colour and course of level."""
    speech = excerpt(rng, speech, min(len(speech), length * CORPUS_RATE // rate))
    speech = at_speed(speech, CORPUS_RATE, rate, log_uniform(rng, 0.82, 1.22) if rng.random() < 0.8 else 1)
    if rng.random() < 0.7:
        speech = coloured(rng, speech, rate, rng.uniform(2, 8))
    return gated(unit(speech), rate) * swell(rng, len(speech), rng.uniform(0.7, 4) * rate, rng.uniform(0, 3))
