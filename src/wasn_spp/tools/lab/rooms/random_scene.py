"""Training scenes. Everything that can differ between two meetings is drawn at random, from wide ranges."""

import numpy as np

from wasn_spp.dsp.stft import RATES
from wasn_spp.tools.lab.rooms import devices, noises, synthetic, voices
from wasn_spp.tools.lab.rooms.acoustics import Acoustics, Room, line_array
from wasn_spp.tools.lab.rooms.corpus import Corpus
from wasn_spp.tools.lab.rooms.scene import Scene
from wasn_spp.tools.lab.rooms.signals import Rng, amplitude, log_uniform, unit
from wasn_spp.tools.lab.rooms.staging import STRIDE_M, Stage

TALKER_SHARES = (0.10, 0.17, 0.25, 0.25, 0.17, 0.06)  # of scenes with 0, 1, 2, ... talkers
SINGLE_DEVICE_SHARE = 0.12
CALM_EVERY = 2  # such scenes are quiet meetings, in which people who shift and rustle stand out as much as speech
CALM_SINGLE_SHARE = 0.7
NEXT_DOOR_DB = 26.0  # a voice this far below the talkers is not in the room
MAX_DEVICES = 9
WALL_M = 0.15  # nothing is closer to a wall
SEAT_TRIES = 50
WALKING_SHARE, FIDGETING_SHARE = 0.08, 0.08  # of talkers; in a crowd, fewer walk
EVENTFUL_WALKING_SHARE, LATE_SHARE = 0.6, 0.6  # of talkers, and of scenes
PLAIN_SHARE = 0.4  # of eventful scenes are easy: a small and quiet room, with nothing wrong with the devices
MAX_PLACES = 16  # on a walk: each costs a response


def _room(rng: Rng, plain: bool) -> Room:
    length = log_uniform(rng, 3.5, 10 if plain else 22)
    size = (length, max(3, length * rng.uniform(0.45, 1)), rng.uniform(2.4, 3.2 + length / 12))
    return Room(size, rng.uniform(0.15, 0.8 if rng.random() < 0.6 else 0.5), rng.uniform(0.55, 1))


def _inside(room: Room, places: np.ndarray) -> np.ndarray:
    return places.clip(WALL_M, np.array(room.size_m) - WALL_M)


def _anywhere(rng: Rng, room: Room) -> np.ndarray:
    return _inside(room, np.r_[rng.uniform(0, room.size_m[:2]), rng.uniform(0.7, 1.6)])


def _beside(rng: Rng, room: Room, place: np.ndarray, metres: float) -> np.ndarray:
    """About that far away, level or lower down."""
    angle, dip = rng.uniform(0, 2 * np.pi), np.arcsin(rng.uniform(0, min(0.8, 0.6 / metres)))
    return _inside(room, place + metres * np.r_[np.cos(dip) * np.array([np.cos(angle), np.sin(angle)]), -np.sin(dip)])


def _seats(rng: Rng, room: Room, count: int) -> list[np.ndarray]:
    """Round a table, or all over the room; 1 m apart wherever the room allows."""
    floor = np.array(room.size_m[:2])
    area = np.minimum(floor - 1, rng.uniform(1.5, 4, 2) if rng.random() < 0.4 else np.inf)
    corner = rng.uniform(0.5, floor - 0.49 - area)
    seats: list[np.ndarray] = []
    for _ in range(count):
        tries = np.c_[corner + area * rng.random((SEAT_TRIES, 2)), rng.uniform(1.15, 1.7, SEAT_TRIES)]
        gaps_m = np.linalg.norm(tries[:, None] - np.reshape(seats, (-1, 3)), axis=2)
        seats.append(tries[gaps_m.min(1, initial=1).argmax()])
    return seats


def _spots(rng: Rng, room: Room, seats: list[np.ndarray], paths: list[np.ndarray], calm: bool) -> list[np.ndarray]:
    if rng.random() < (CALM_SINGLE_SHARE if calm else SINGLE_DEVICE_SHARE):
        metres = rng.uniform(0.8, 3) if rng.random() < 0.65 else log_uniform(rng, 0.1, 1)
        return [_beside(rng, room, seats[0], metres) if seats else _anywhere(rng, room)]
    spots, seconds = [], []
    near_m = log_uniform(rng, 0.12, 1.2) if rng.random() < 0.4 else rng.uniform(0.5, 1.2)
    for seat in seats if rng.random() < 0.92 else []:
        metres = float(np.clip(near_m * log_uniform(rng, 0.65, 1.5), 0.1, 1.5))
        if rng.random() < 0.95:
            spots.append(_beside(rng, room, seat, metres))
        for _ in range(rng.choice(3, p=[0.7, 0.18, 0.12])):
            seconds.append(_beside(rng, room, seat, metres * rng.uniform(1, 1.6)))
    for path in (path for path in paths if np.ptp(path, axis=0).max() > 1):
        spots += [_beside(rng, room, place, rng.uniform(0.4, 1.3)) for place in rng.choice(path, rng.integers(1, 5))]
    spots += seconds
    spots += [_anywhere(rng, room) for _ in range(max(2 - len(spots), rng.choice([0, 0, 1, 1, 2, 3, 4])))]
    return list(rng.permutation(spots[:MAX_DEVICES]))


def _arrays(rng: Rng, spots: list[np.ndarray]) -> list[np.ndarray]:
    """In a third of the scenes devices have several microphones: all alike, or each its own number."""
    counts = np.ones(len(spots), int)
    if rng.random() < 0.35:
        counts = counts * rng.choice([2, 2, 3, 3, 4]) if rng.random() < 0.75 else rng.integers(1, 5, len(spots))
    spacing_m = log_uniform(rng, 0.01, 0.08)
    return [line_array(spot, mics, spacing_m, rng.uniform(0, np.pi)) for spot, mics in zip(spots, counts, strict=True)]


def _path(rng: Rng, room: Room, seat: np.ndarray, seconds: float, walking_share: float) -> np.ndarray:
    """(places, 3): still, shifting in a chair, or walking past the seat and turning at the walls."""
    chance = rng.random()
    if chance > walking_share + FIDGETING_SHARE:
        return seat[None]
    if chance > walking_share:
        return _inside(room, seat + rng.normal(0, 0.06, (4, 3)))
    metres, angle = log_uniform(rng, 0.07, 0.45) * seconds, rng.uniform(0, 2 * np.pi)
    along = np.linspace(0, metres, int(np.clip(metres / STRIDE_M, 2, MAX_PLACES)))
    places = seat + np.outer(along - rng.choice([0, rng.choice(along)]), [np.cos(angle), np.sin(angle), 0])
    size = np.array(room.size_m)
    return _inside(room, size - np.abs(places % (2 * size) - size))


def _facing(rng: Rng, acoustics: Acoustics, seat: np.ndarray) -> np.ndarray:
    """Half of the talkers are directional, and face roughly their nearest device."""
    rays = acoustics.mics - seat
    ahead = rays[np.linalg.norm(rays, axis=1).argmin()]
    angle = np.arctan2(ahead[1], ahead[0]) + rng.normal(0, 0.9)
    return rng.uniform(0.3, 0.9) * (rng.random() < 0.5) * np.array([np.cos(angle), np.sin(angle), 0])


def _snr_db(rng: Rng) -> float:
    return rng.uniform(*[(-3, 3), (3, 12), (12, 20), (20, 35)][rng.choice(4, p=[0.12, 0.4, 0.3, 0.18])])


def random_scene(corpus: Corpus, seed: int, seconds: float, eventful: bool = False) -> Scene:
    """The same seed and corpus give the same scene. Every talker in it says something.

    In an eventful one, many people walk or join late.
    """
    calm = seed % CALM_EVERY == 0
    rng = np.random.default_rng(seed)
    plain = eventful and rng.random() < PLAIN_SHARE
    rate = min(RATES) if rng.random() < 0.2 else max(RATES)
    length, room = round(seconds * rate), _room(rng, plain)
    cast = [corpus.voices[index] for index in rng.permutation(len(corpus.voices))]
    count = min(rng.choice(len(TALKER_SHARES), p=TALKER_SHARES), len(cast))
    count = min(count, rng.choice([1, 1, 2, 3])) if calm else count
    turns, uneven_db = voices.random_turns(rng, count, seconds), rng.uniform(0, 6)
    if calm and rng.random() < 0.7:
        turns = voices.conversation(rng, count, seconds, log_uniform(rng, 1, 3), rng.uniform(1, 4))
    if turns and rng.random() < 0.2:  # the recording begins in mid-sentence
        turns[0] = turns[0][0], 0, turns[0][2]
    if eventful and rng.random() < LATE_SHARE:
        turns = voices.with_latecomers(rng, turns, count, seconds)
    dry = np.zeros((count, length), "f4")
    for talker in range(count):
        voice = voices.random_voice(rng, cast[talker], length, rate) * amplitude(rng.uniform(-uneven_db, uneven_db))
        dry[talker] = voices.speak(voice, voices.spans_of(talker, turns), length, rate)
    dry = dry[dry.any(1)]

    seats = _seats(rng, room, len(dry))
    walking_share = EVENTFUL_WALKING_SHARE if eventful else WALKING_SHARE
    paths = [_path(rng, room, seat, seconds, walking_share / max(1, len(seats) - 1)) for seat in seats]
    acoustics = Acoustics(room, _arrays(rng, _spots(rng, room, seats, paths, calm)), rate, rng)
    stage = Stage(acoustics, dry, paths, [_facing(rng, acoustics, seat) for seat in seats])

    snr_db, common = _snr_db(rng), float(rng.choice([0, 1, rng.uniform(0.15, 0.85)], p=[0.1, 0.15, 0.75]))
    snr_db += rng.uniform(5, 20) * (calm or plain)
    if (calm or plain) and rng.random() < 0.5:
        background = synthetic.steady(rng, length, rate) + synthetic.hum(rng, length, rate) * log_uniform(rng, 0.01, 1)
    else:
        background = noises.background(rng, corpus, cast[count:], length, rate)
    stage.add_background(unit(background), snr_db, common, rng.uniform(0, 5))
    for _ in range(rng.choice(3, p=[0.55, 0.35, 0.1] if seats else [0.3, 0.4, 0.3]) * (not plain)):
        place = _beside(rng, room, acoustics.mics[rng.choice(acoustics.first)], log_uniform(rng, 0.15, 2))
        stage.add_source(noises.disturbance(rng, corpus, length, rate), place, rng.uniform(0, 24))
    for _ in range(rng.integers(1, 3) * calm):
        place = _beside(rng, room, acoustics.mics[rng.choice(acoustics.first)], log_uniform(rng, 0.15, 2.5))
        texture = np.concatenate([noises.recorded(rng, corpus, length // 3, rate) for _ in range(3)])
        sounds = synthetic.fidgets(rng, length, rate, texture)
        stage.add_source(sounds, place, snr_db - rng.uniform(-8, max(snr_db, 5)))
    if seats and not plain and cast[count:] and snr_db > NEXT_DOOR_DB and rng.random() < 0.3:
        voice = noises.next_door(rng, cast[-1], length, rate)
        stage.add_source(voice, _anywhere(rng, room), rng.uniform(max(NEXT_DOOR_DB, snr_db - 3), snr_db + 10))
    stage.add_hiss(snr_db + rng.uniform(8, 40))
    return stage.scene(None if plain else [devices.record(rng, sound, rate) for sound in stage.sounds])
