import numpy as np
import pytest

from tests.scenes import voice
from wasn_spp.dsp.capture_delay import ONSET_STEP, CaptureDelay
from wasn_spp.dsp.stft import BLOCK_FRAMES, BLOCK_S, stft
from wasn_spp.protocol.average import quantise

RATE = 8000


def bursts(seed, seconds=16):
    """Noise that switches on and off like syllables."""
    rng = np.random.default_rng(seed)
    lengths = rng.integers(RATE // 20, RATE // 3, 20 * seconds)
    gate = np.repeat(np.arange(len(lengths)) % 2 * rng.uniform(0.3, 1, len(lengths)), lengths)[: seconds * RATE]
    return gate * rng.normal(size=len(gate))


def corrections(reference, own, skip=lambda block: False):
    """[(time, correction)], taking each out as the node does."""
    rng = np.random.default_rng(0)
    reference, own = (x + rng.normal(0, 0.05, len(x)) for x in (reference, own))
    root, device, found = CaptureDelay(), CaptureDelay(), []
    theirs, ours = (stft(x[None].astype("f4"), RATE) for x in (reference, 1e-3 * own))
    for block in range(theirs.shape[1] // BLOCK_FRAMES):
        frames = slice(block * BLOCK_FRAMES, (block + 1) * BLOCK_FRAMES)
        onsets = quantise(root.observe(block, theirs[:, frames]), ONSET_STEP) * ONSET_STEP
        device.observe(block, ours[:, frames])
        if not skip(block) and (late_s := device.compare(block, onsets)):
            found.append((block * BLOCK_S, late_s))
            own = np.roll(own, -round(late_s * RATE))
            ours = stft(1e-3 * own[None].astype("f4"), RATE)
    return found


@pytest.mark.parametrize("delay_s", [0.07, 0.15, 0.2, -0.15])
def test_a_delay_is_taken_out_once_to_within_4_ms(delay_s):
    ((_, late_s),) = corrections(bursts(1, 24), np.roll(bursts(1, 24), round(delay_s * RATE)))
    assert late_s == pytest.approx(delay_s, abs=0.004)


@pytest.mark.parametrize("delay_s", [0.148, 0.156])
def test_a_delay_between_two_frames_is_not_pulled_towards_either(delay_s):
    talks = [np.tile(voice(index, RATE), 2) for index in range(6)]
    found = [corrections(talk, np.roll(talk, round(delay_s * RATE)))[0][1] for talk in talks]
    assert np.mean(found) == pytest.approx(delay_s, abs=0.0006)


def test_what_a_first_verdict_leaves_is_trimmed():
    sound = bursts(7, 30)
    own = np.r_[np.roll(sound, 1100)[: 9 * RATE], np.roll(sound, 1200)[9 * RATE :]]
    assert sum(late_s for _, late_s in corrections(sound, own)) == pytest.approx(0.15, abs=0.004)


def test_lost_blocks_do_not_hide_it():
    ((_, late_s),) = corrections(bursts(2), np.roll(bursts(2), 1200), skip=lambda block: block % 5 == 0)
    assert late_s == pytest.approx(0.15, abs=0.004)


def test_the_travel_time_of_sound_is_left_alone():
    assert corrections(bursts(3), np.roll(bursts(3), round(0.05 * RATE))) == []


def test_unrelated_sounds_and_steady_noise_move_nothing():
    assert corrections(bursts(4, 60), bursts(5, 60)) == []
    assert corrections(0 * bursts(4), 0 * bursts(4)) == []


def test_a_rhythm_moves_nothing():
    ticks = (np.arange(16 * RATE) % 1500 < 300) * np.random.default_rng(6).normal(size=16 * RATE)
    assert corrections(ticks, np.roll(ticks, 700)) == []


def test_digital_silence_gives_no_onsets():
    assert not CaptureDelay().observe(0, np.zeros((2, BLOCK_FRAMES, 257), "c8")).any()
