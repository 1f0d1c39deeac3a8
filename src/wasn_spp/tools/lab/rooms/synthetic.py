"""Noises made from nothing, so that a model meets more kinds than a corpus holds. Each is f(rng, length, rate)."""

from collections.abc import Callable

import numpy as np
from scipy import signal

from wasn_spp.tools.lab.rooms.signals import (
    Rng,
    amplitude,
    coloured,
    excerpt,
    filtered,
    log_uniform,
    peak_section,
    swell,
    unit,
    wander,
    white,
)

Maker = Callable[[Rng, int, int], np.ndarray]
TABLE_SIZE = 4096  # points in one period of a tone
SCALE = np.array([0, 2, 4, 5, 7, 9, 11, 12, 14, 16, 19, 24])  # semitones


def _seconds(length: int, rate: int) -> np.ndarray:
    return np.arange(length, dtype="f4") / rate


def _timbre(rng: Rng, top_pitch_hz: float, rate: int) -> np.ndarray:
    """One period with random harmonics, none of which aliases."""
    numbers = np.arange(1, np.clip(rate / 2 // top_pitch_hz, 1, rng.integers(2, 60)) + 1)
    levels = numbers ** -rng.uniform(0.3, 2.5) * rng.lognormal(0, 0.8, len(numbers))
    return unit(np.fft.irfft(np.r_[0, levels * np.exp(2j * np.pi * rng.random(len(numbers)))], TABLE_SIZE))


def _tone(timbre: np.ndarray, pitch_hz: np.ndarray, rate: int) -> np.ndarray:
    return timbre[np.cumsum(pitch_hz * (TABLE_SIZE / rate), dtype="f8").astype(int) % TABLE_SIZE]


def _add(track: np.ndarray, start: int, sound: np.ndarray) -> None:
    target = track[start : start + len(sound)]
    target += sound[: len(target)]


def _scatter(rng: Rng, sounds: list[np.ndarray], starts: np.ndarray, length: int, spread_db: float) -> np.ndarray:
    track = np.zeros(length, "f4")
    for start in starts.astype(int):
        _add(track, start, sounds[rng.integers(len(sounds))] * amplitude(rng.normal(0, spread_db)))
    return track


def _bursts(rng: Rng, length: int, rate: int, gap_s: float, count: int, rest_s: float) -> np.ndarray:
    """Starts of events that come about `count` at a time, gap_s apart, with rests between."""
    gaps = gap_s * rng.lognormal(0, 0.4, round(length / rate / gap_s) + 1)
    gaps += rng.exponential(rest_s, len(gaps)) * (rng.random(len(gaps)) < 1 / count)
    starts = (np.cumsum(gaps) - gaps[0] + rng.uniform(0, min(rest_s, length / rate / 2))) * rate
    return starts[starts < length]


def _strike(rng: Rng, rate: int, low_hz: float, high_hz: float, decay_s: float) -> np.ndarray:
    """An object that is hit: a click and a few ringing modes."""
    times = _seconds(round(6 * decay_s * rate), rate)
    top_hz = min(high_hz, 0.48 * rate)
    modes = sum(
        np.sin(2 * np.pi * log_uniform(rng, low_hz, top_hz) * times) * np.exp(-times / (decay_s * rng.uniform(0.3, 1)))
        for _ in range(rng.integers(2, 7))
    )
    click = coloured(rng, white(rng, len(times)), rate, 15) * np.exp(-times / (decay_s * log_uniform(rng, 0.05, 1)))
    return unit(modes + click * log_uniform(rng, 0.3, 5))


def _impacts(low_hz: float, high_hz: float, decay_s: float, gap_s: float, count: int, rest_s: float) -> Maker:
    def make(rng: Rng, length: int, rate: int) -> np.ndarray:
        sounds = [_strike(rng, rate, low_hz, high_hz, decay_s * log_uniform(rng, 0.4, 2)) for _ in range(5)]
        starts = _bursts(rng, length, rate, gap_s * log_uniform(rng, 0.6, 1.6), count, rest_s)
        return _scatter(rng, sounds, starts, length, 4)

    return make


keyboard = _impacts(400, 7000, 0.008, 0.11, 20, 1.5)
door = _impacts(50, 900, 0.06, 0.25, 2, 6)
knocks = _impacts(90, 1500, 0.02, 0.22, 4, 4)
steps = _impacts(50, 2500, 0.025, 0.55, 10, 5)
cutlery = _impacts(1200, 7500, 0.05, 0.25, 4, 1)


def steady(rng: Rng, length: int, rate: int) -> np.ndarray:
    """From hiss to rumble."""
    pole = 1 - log_uniform(rng, 0.01, 1)
    return coloured(rng, filtered(white(rng, length), np.array([[1, 0, 0, 1, -pole, 0]])), rate, 12)


def ventilation(rng: Rng, length: int, rate: int) -> np.ndarray:
    """The plain noise of a room: steady, and falling by 6 dB an octave above 300 Hz."""
    return unit(filtered(white(rng, length), signal.butter(1, 300, fs=rate, output="sos")))


def modulated(rng: Rng, length: int, rate: int) -> np.ndarray:
    """Wind, traffic or waves: two colours that swell on their own."""
    step = log_uniform(rng, 0.06, 4) * rate
    first, second = (steady(rng, length, rate) * swell(rng, length, step, rng.uniform(2, 8)) for _ in range(2))
    return first + second


def hum(rng: Rng, length: int, rate: int) -> np.ndarray:
    pitch_hz = float(rng.choice([50, 60, 100, 120])) if rng.random() < 0.4 else log_uniform(rng, 25, 900)
    drift = 1 + wander(rng, length, rng.uniform(0.5, 5) * rate) * log_uniform(rng, 1e-4, 0.06)
    return _tone(_timbre(rng, pitch_hz, rate), pitch_hz * drift, rate)


def fan(rng: Rng, length: int, rate: int) -> np.ndarray:
    """Air and a motor, with the beat of blades or of a drum."""
    beat = 1 + rng.uniform(0, 0.7) * np.sin(2 * np.pi * log_uniform(rng, 0.7, 30) * _seconds(length, rate))
    return steady(rng, length, rate) * beat + hum(rng, length, rate) * log_uniform(rng, 0.05, 1.5)


def switched_fan(rng: Rng, length: int, rate: int) -> np.ndarray:
    times = _seconds(length, rate)
    on_s = rng.uniform(0, 0.8) * length / rate
    running = np.minimum(times - on_s, on_s + rng.uniform(2, 30) - times) / log_uniform(rng, 0.02, 2)
    return fan(rng, length, rate) * running.clip(0, 1)


def motor(rng: Rng, length: int, rate: int) -> np.ndarray:
    """A fan, a printer or a buzzing phone, switched on and off. Each start sounds like a long vowel."""
    track, start, run_s = np.zeros(length, "f4"), 0, log_uniform(rng, 0.4, 12)
    pitch_hz, rise_s, air = log_uniform(rng, 55, 450), log_uniform(rng, 0.003, 0.8), log_uniform(rng, 0.02, 1)
    timbre, wobble = _timbre(rng, 1.1 * pitch_hz, rate), log_uniform(rng, 1e-3, 0.04)
    while (start := start + round(rng.uniform(0.1, 1) * min((2 + run_s) * rate, length / 2))) < length:
        times = _seconds(size := round(run_s * log_uniform(rng, 0.5, 2) * rate), rate)
        running = (np.minimum(times, times[-1] - times) / rise_s).clip(0, 1)
        course = 1 + wobble * wander(rng, size, rng.uniform(0.2, 3) * rate) + (running - 1) * rng.choice([0, 0.4])
        beat = 1 + rng.uniform(0, 0.7) * np.sin(2 * np.pi * log_uniform(rng, 0.3, 12) * times)
        _add(
            track,
            start,
            (_tone(timbre, pitch_hz * course, rate) + air * unit(steady(rng, size, rate))) * beat * running,
        )
        start += size
    return track


def chimes(rng: Rng, length: int, rate: int) -> np.ndarray:
    """A few notes now and then: a phone, a computer or a doorbell."""
    notes = []
    for _ in range(6):
        pitch_hz, decay_s = log_uniform(rng, 140, 1800), log_uniform(rng, 0.03, 0.5)
        times = _seconds(round(4 * decay_s * rate), rate)
        glide = 1 + rng.uniform(-0.3, 0.3) * (rng.random() < 0.25) * times / times[-1]
        shape = np.exp(-times / decay_s) if rng.random() < 0.7 else signal.windows.tukey(len(times), 0.2) / 2
        notes.append(_tone(_timbre(rng, 3 * pitch_hz, rate), pitch_hz * glide, rate) * shape.astype("f4"))
    return _scatter(rng, notes, _bursts(rng, length, rate, log_uniform(rng, 0.08, 0.4), 4, 2), length, 3)


def creaks(rng: Rng, length: int, rate: int) -> np.ndarray:
    """A hinge or a chair that sticks and slips: uneven pulses through fixed resonances."""
    body = np.array([peak_section(log_uniform(rng, 250, 3800), rng.uniform(12, 26), 12, rate) for _ in range(4)])
    sounds = []
    for _ in range(5):
        size = round(log_uniform(rng, 0.2, 1.5) * rate)
        pitch_hz = log_uniform(rng, 20, 500) * swell(rng, size, size / rng.uniform(1, 5), 4) * swell(rng, size, 80, 1.5)
        pulses = np.diff(np.floor(np.cumsum(pitch_hz / rate, dtype="f8")), prepend=0).astype("f4")
        sounds.append(filtered(pulses * signal.windows.tukey(size, 0.3).astype("f4"), body))
    return _scatter(rng, sounds, _bursts(rng, length, rate, 0.8, 2, 3), length, 4)


def siren(rng: Rng, length: int, rate: int) -> np.ndarray:
    """A wail, two tones in turn, or the beeps of an alarm or a telephone."""
    cycle = np.sin(2 * np.pi * log_uniform(rng, 0.15, 5) * _seconds(length, rate))
    pitch_hz, kind = log_uniform(rng, 350, 2200), rng.integers(3)
    course = 1 + rng.uniform(0.05, 0.35) * (cycle, np.sign(cycle), 0 * cycle)[kind]
    sound = _tone(_timbre(rng, 1.35 * pitch_hz, rate), pitch_hz * course, rate)
    return sound * (20 * cycle).clip(0, 1) if kind == 2 else sound * swell(rng, length, 4 * rate, 6)


def chirps(rng: Rng, length: int, rate: int) -> np.ndarray:
    """Birds, or at a lower pitch squeaking chairs and hinges."""
    pitch_hz = log_uniform(rng, 600, 0.33 * rate)
    timbre, calls = _timbre(rng, 1.4 * pitch_hz, rate), []
    for _ in range(5):
        size = round(log_uniform(rng, 0.04, 0.5) * rate)
        course = 1 + 0.15 * wander(rng, size, size / rng.uniform(1, 6))
        calls.append(_tone(timbre, pitch_hz * course, rate) * np.hanning(size).astype("f4"))
    return _scatter(rng, calls, _bursts(rng, length, rate, 0.25, 5, 2), length, 5)


def music(rng: Rng, length: int, rate: int) -> np.ndarray:
    """Up to three instruments, plucked or held with vibrato, and perhaps drums."""
    beat, key_hz = round(rng.uniform(0.18, 0.5) * rate), log_uniform(rng, 55, 110)
    track = np.zeros(length, "f4")
    for octave in rng.choice(4, rng.integers(1, 4), replace=False):
        base_hz, size = key_hz * 2 ** int(octave), beat * int(rng.choice([1, 1, 2, 4]))
        times, timbre = _seconds(size + size // 2, rate), _timbre(rng, 4 * base_hz, rate)
        vibrato = 1 + rng.uniform(0, 0.02) * (rng.random() < 0.5) * np.sin(2 * np.pi * rng.uniform(4, 7) * times)
        shape = np.minimum(times / log_uniform(rng, 0.003, 0.1), 1) * np.exp(-times / log_uniform(rng, 0.1, 3))
        shape *= np.minimum((times[-1] - times) / 0.06, 1) * amplitude(rng.normal(0, 4))
        notes = [_tone(timbre, base_hz * 2 ** (step / 12) * vibrato, rate) * shape for step in rng.choice(SCALE, 7)]
        starts = np.arange(0, length, size)
        for _ in range(rng.integers(1, 3)):
            track += _scatter(rng, notes, starts[rng.random(len(starts)) < 0.85], length, 2)
    if rng.random() < 0.6:
        for low_hz, high_hz, decay_s, every in ((45, 120, 0.05, 2), (150, 3000, 0.04, 4), (3000, 7500, 0.015, 1)):
            drum = _strike(rng, rate, low_hz, high_hz, decay_s) * log_uniform(rng, 0.2, 1.5)
            track += _scatter(rng, [drum], np.arange(rng.integers(every) * beat, length, every * beat), length, 1)
    return track


def _puffs(rng: Rng, length: int, rate: int, source: np.ndarray, size_s: float, rest_s: float) -> np.ndarray:
    sizes = [min(round(size_s * log_uniform(rng, 0.4, 2) * rate), len(source)) for _ in range(4)]
    sounds = [source[-size:] * signal.windows.tukey(size, rng.uniform(0.3, 1)).astype("f4") for size in sizes]
    return _scatter(rng, sounds, _bursts(rng, length, rate, 2 * size_s, 2, rest_s), length, 4)


def paper(rng: Rng, length: int, rate: int) -> np.ndarray:
    """Rustling: noise whose level jumps every few milliseconds."""
    crackle = coloured(rng, white(rng, 2 * rate), rate, 12) * swell(
        rng, 2 * rate, log_uniform(rng, 0.002, 0.03) * rate, 8
    )
    return _puffs(rng, length, rate, crackle, 0.7, 3)


def breaths(rng: Rng, length: int, rate: int) -> np.ndarray:
    """Breaths, sniffs and wind on a microphone: noise through a few resonances."""
    resonances = [peak_section(log_uniform(rng, 100, 3500), rng.uniform(6, 18), 3, rate) for _ in range(3)]
    return _puffs(rng, length, rate, filtered(steady(rng, 2 * rate, rate), np.array(resonances)), 0.5, 2)


def _rustle(rng: Rng, sound: np.ndarray, rate: int) -> np.ndarray:
    sound = sound * swell(rng, len(sound), log_uniform(rng, 0.001, 0.02) * rate, rng.uniform(0, 9))
    low_hz = log_uniform(rng, 30, 1500) if rng.random() < 0.6 else log_uniform(rng, 30, 150)
    band_hz = low_hz, min(low_hz * log_uniform(rng, 2, 60), 0.48 * rate)
    peaks = [peak_section(log_uniform(rng, 80, 3500), rng.uniform(0, 16), log_uniform(rng, 1, 9), rate) for _ in "abc"]
    sound = filtered(sound, np.r_[signal.butter(rng.integers(1, 3), band_hz, "bandpass", fs=rate, output="sos"), peaks])
    return sound * swell(rng, len(sound), log_uniform(rng, 0.04, 0.4) * rate, rng.uniform(2, 9))


def _rumble(rng: Rng, sound: np.ndarray, rate: int) -> np.ndarray:
    """Breath on a microphone, or what comes through a table or a floor."""
    low = signal.butter(rng.integers(1, 5), log_uniform(rng, 40, 500), fs=rate, output="sos")
    sound = filtered(sound, np.r_[low, [peak_section(log_uniform(rng, 60, 400), rng.uniform(0, 14), 4, rate)]])
    return sound * swell(rng, len(sound), log_uniform(rng, 0.03, 0.6) * rate, rng.uniform(1, 7))


def fidgets(rng: Rng, length: int, rate: int, texture: np.ndarray) -> np.ndarray:
    """People who move: cloth, chairs, pens, bumps on a table. No two are alike, and they come and go like syllables.

    Each is a piece of the recorded `texture` or of white noise, as it is or reshaped.
    """
    track, start, rest_s = np.zeros(length, "f4"), 0, log_uniform(rng, 0.15, 2.5)
    habits = rng.dirichlet([0.7, 0.5, 0.7])
    while (start := start + round(rng.exponential(rest_s) * rate)) < length:
        size, kind = round(log_uniform(rng, 0.08, 3.5) * rate), rng.choice(3, p=habits)
        sound = excerpt(rng, texture, size) if kind == 2 or rng.random() < 0.5 else white(rng, size)
        if kind < 2:
            sound = (_rustle, _rumble)[kind](rng, sound, rate)
        shape = signal.windows.tukey(size, rng.uniform(0.1, 1)) if rng.random() < 0.7 else np.geomspace(1, 0.01, size)
        _add(track, start, unit(sound * shape) * amplitude(rng.normal(0, 5)))
        start += round(size * rng.uniform(0.3, 1))
    return track


BACKGROUNDS: tuple[Maker, ...] = (steady, steady, modulated, modulated, hum, fan, fan, siren, chirps, music, music)
EVENTS: tuple[Maker, ...] = (
    *(keyboard, keyboard, door, knocks, steps, cutlery, paper, breaths, switched_fan),
    *(chirps, motor, motor, chimes, creaks),
)
