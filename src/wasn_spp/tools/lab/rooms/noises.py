"""Random backgrounds and nearby disturbances, from the corpus and from `synthetic`. Each has a power of 1."""

import numpy as np
from scipy import signal

from wasn_spp.tools.lab.rooms import synthetic
from wasn_spp.tools.lab.rooms.corpus import CORPUS_RATE, Corpus
from wasn_spp.tools.lab.rooms.signals import (
    Rng,
    amplitude,
    at_speed,
    coloured,
    excerpt,
    filtered,
    log_uniform,
    swell,
    unit,
)

BABBLE_SHARE = 0.3  # other people's voices are the noise that is hardest to tell from a talker


def recorded(rng: Rng, corpus: Corpus, length: int, rate: int) -> np.ndarray:
    """A corpus noise at another speed and colour, perhaps backwards."""
    clips = corpus.noises[rng.integers(len(corpus.noises))]
    clip = clips[rng.integers(len(clips))]
    clip = excerpt(rng, clip, min(len(clip), length * CORPUS_RATE // rate))
    speed = log_uniform(rng, 0.6, 1.7) if rng.random() < 0.75 else 1
    clip = at_speed(clip[:: rng.choice([1, 1, -1])], CORPUS_RATE, rate, speed)
    return np.resize(coloured(rng, clip, rate, rng.uniform(0, 14)), length)


def babble(rng: Rng, voices: list[np.ndarray], length: int, rate: int) -> np.ndarray:
    """4 to 20 voices at once; in a restaurant, with clatter."""
    speed = log_uniform(rng, 0.85, 1.2)
    crowd = np.zeros(round(length * speed * CORPUS_RATE / rate), "f4")
    spread_db = rng.uniform(0, 4)
    for index in rng.choice(len(voices), round(log_uniform(rng, 4, 20))):
        crowd += excerpt(rng, voices[index], len(crowd)) * amplitude(rng.normal(0, spread_db))
    crowd = np.resize(coloured(rng, at_speed(crowd, CORPUS_RATE, rate, speed), rate, rng.uniform(0, 9)), length)
    if rng.random() < 0.4:
        crowd += unit(synthetic.cutlery(rng, length, rate)) * amplitude(rng.uniform(-16, 0))
    return unit(crowd)


def background(rng: Rng, corpus: Corpus, others: list[np.ndarray], length: int, rate: int) -> np.ndarray:
    """One to three layers. `others` are the voices that no talker has."""

    def layer() -> np.ndarray:
        if rng.random() < 0.55:
            return recorded(rng, corpus, length, rate)
        makers = synthetic.BACKGROUNDS if rng.random() < 0.8 else synthetic.EVENTS
        return unit(makers[rng.integers(len(makers))](rng, length, rate))

    noise = babble(rng, others, length, rate) if others and rng.random() < BABBLE_SHARE else layer()
    for _ in range(rng.choice(3, p=[0.45, 0.4, 0.15])):
        noise += layer() * amplitude(rng.uniform(-18, 0))
    if rng.random() < 0.3:
        noise *= swell(rng, length, rng.uniform(1, 8) * rate, rng.uniform(1, 5))
    return unit(noise)


def next_door(rng: Rng, voice: np.ndarray, length: int, rate: int) -> np.ndarray:
    """Now and then a voice, through a wall."""
    voice = np.resize(at_speed(excerpt(rng, voice, len(voice)), CORPUS_RATE, rate, log_uniform(rng, 0.8, 1.25)), length)
    wall = signal.butter(rng.integers(1, 3), log_uniform(rng, 150, 2000), fs=rate, output="sos")
    return unit(filtered(voice, wall) * swell(rng, length, rng.uniform(0.5, 3) * rate, 25).clip(max=1))


def disturbance(rng: Rng, corpus: Corpus, length: int, rate: int) -> np.ndarray:
    """Something at one place that is not a talker."""
    if rng.random() < 0.2:
        on = swell(rng, length, rng.uniform(0.3, 5) * rate, 40).clip(max=1)
        return unit(recorded(rng, corpus, length, rate) * on)
    makers = synthetic.EVENTS if rng.random() < 0.85 else synthetic.BACKGROUNDS
    return unit(makers[rng.integers(len(makers))](rng, length, rate))
