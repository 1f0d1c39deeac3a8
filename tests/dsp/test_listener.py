import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal

from tests.scenes import make_scene
from wasn_spp.dsp.listener import Listener
from wasn_spp.dsp.noise import MmseTracker
from wasn_spp.dsp.spatial import Whitener
from wasn_spp.dsp.stft import BLOCK_FRAMES, RATES, power, stft, window


def blocks(samples, rate=16000):
    spectra = stft(samples.astype("f4"), rate)
    return [spectra[..., n : n + BLOCK_FRAMES, :] for n in range(0, spectra.shape[-2] - 3, BLOCK_FRAMES)]


def heard(samples, rate=16000):
    listener = Listener(rate)
    return [listener.hear(block) for block in blocks(samples, rate)]


@pytest.mark.parametrize("rate", RATES)
def test_the_stft_equals_scipys_and_is_the_same_block_by_block(rate):
    samples, hop = np.random.default_rng(0).normal(size=(2, rate)).astype("f4"), len(window(rate)) // 2
    expected = signal.stft(samples, window="hann", nperseg=2 * hop, boundary=None, padded=False)[2] * hop
    np.testing.assert_allclose(stft(samples, rate), expected.swapaxes(1, 2), atol=1e-3)
    np.testing.assert_array_equal(stft(samples[:, 4 * hop : 9 * hop], rate), stft(samples, rate)[:, 4:8])


@pytest.mark.parametrize("cautious", [False, True])
def test_the_tracker_finds_the_noise_level_and_follows_a_fan_that_starts(cautious):
    level = np.repeat([0.01, 0.1], [2 * 16000, 12 * 16000])
    tracker = MmseTracker(257, 0.96, cautious)
    psds = [tracker.update(power(block)) for block in blocks(level * np.random.default_rng(0).normal(size=len(level)))]
    for psd, expected in (psds[30], 0.01), (psds[-1], 0.1):
        assert 10 * np.log10(np.median(psd) / (expected**2 * np.square(window(16000)).sum())) == pytest.approx(
            -1, abs=2
        )


def test_whitening_keeps_the_noise_power_and_lifts_a_source_out_of_a_point_noise():
    rng = np.random.default_rng(0)
    noise = rng.normal(size=48000) * np.array([[1], [1]]) + 0.1 * rng.normal(size=(2, 48000))
    whitener = Whitener()
    ratios = [whitener.power(b, np.ones(b.shape[1:], "f4")).mean() / power(b).mean() for b in blocks(noise)]
    assert np.mean(ratios[-10:]) == pytest.approx(1, abs=0.1)
    source = blocks(rng.normal(size=2000) * np.array([[1], [-1]]))[0]
    assert whitener.power(source, np.zeros(source.shape[1:], "f4")).mean() > 10 * power(source).mean()


@pytest.mark.parametrize("gain", [1e-3, 30])
def test_microphone_gain_drops_out(gain):
    sound = make_scene(talkers=1, seconds=3, mics=2).recordings[0]
    for plain, scaled in zip(heard(sound), heard(sound * gain), strict=True):
        for a, b in zip(plain[:2], scaled[:2], strict=True):
            assert np.abs(a - b).mean() < 0.05


@settings(derandomize=True, max_examples=25, deadline=None)
@given(
    st.lists(st.sampled_from(["zeros", "offset", "faint", "full", "click"]), min_size=1, max_size=5),
    st.sampled_from([[1], [1, 1], [1, 0, 1]]),
    st.sampled_from(RATES),
)
def test_odd_audio_gives_finite_observations(kinds, channel_gains, rate):
    noise = np.random.default_rng(0).normal(size=3000)
    pieces = {"zeros": 0 * noise, "offset": 0 * noise + 0.5, "faint": 1e-8 * noise, "full": np.sign(noise)}
    pieces["click"] = np.arange(3000) == 1500
    sound = np.concatenate([pieces[kind] for kind in kinds]) * np.array(channel_gains)[:, None]
    assert all(np.isfinite(part).all() for observation in heard(sound, rate) for part in observation)
