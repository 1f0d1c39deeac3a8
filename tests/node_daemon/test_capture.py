"""Faults that a virtual microphone cannot show, on a stand-in for PortAudio with a clock that the test turns."""

import sys
from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.live import wait_for
from wasn_spp.errors import UserError
from wasn_spp.node_daemon.capture import card, microphone
from wasn_spp.node_daemon.capture.channels import NO_SIGNAL, ChannelWatch
from wasn_spp.node_daemon.capture.counter import SampleCounter

RATE = 16000


class FakePortAudio:
    """A six-channel card that takes 48 kHz only. Channel c carries (c + 1) / 10 of a 440 Hz tone."""

    PortAudioError = RuntimeError
    default = SimpleNamespace(hostapi=0)

    def __init__(self):
        self.now, self.plugged = 0.0, ["ReSpeaker 4 Mic Array (hw:1,0)", "USB Audio (hw:2,0)", "USB Audio (hw:3,0)"]
        self._initialize()

    def _initialize(self):
        self.listed = list(self.plugged)

    def _terminate(self):
        self.callback = None

    def query_hostapis(self, _):
        return {"devices": range(len(self.listed)), "default_input_device": -1}

    def query_devices(self, index):
        return {"index": index, "name": self.listed[index], "max_input_channels": 6, "default_samplerate": 44100.0}

    def RawInputStream(self, device, channels, samplerate, blocksize, callback, **_):
        if (samplerate, channels) != (48000, 6):
            raise self.PortAudioError("Invalid sample rate")
        self.opened, self.blocksize, self.callback = self.listed[device], blocksize, callback
        return SimpleNamespace(samplerate=samplerate, start=lambda: None, close=self._terminate)

    def play(self, seconds, overflow=False):
        for period in range(round(seconds / card.PERIOD_S)):
            frames = np.outer(tone(self.now + np.arange(self.blocksize) / 48000), np.arange(1, 7) / 10).astype("f4")
            self.now += card.PERIOD_S
            self.callback(frames.data, len(frames), None, SimpleNamespace(input_overflow=overflow and not period))


def tone(times):
    return np.sin(2 * np.pi * 440 * times)


@pytest.fixture
def fake(monkeypatch):
    monkeypatch.setitem(sys.modules, "sounddevice", fake := FakePortAudio())
    monkeypatch.setattr(microphone, "RETRY_S", 0.01)
    return fake


@pytest.fixture
def mic(fake):
    with ExitStack() as stack:
        mic = microphone.Microphone("respeaker", [4, 1], RATE, clock=lambda: fake.now)
        stack.callback(mic.close)
        yield mic


def assert_on_time(chunk):
    """The samples are channels 4 and 1 of the tone at the moments that their numbers say."""
    times = (chunk.start + np.arange(chunk.samples.shape[1])) / RATE
    np.testing.assert_allclose(chunk.samples[:, 200:], np.outer([0.5, 0.2], tone(times))[:, 200:], atol=0.005)
    assert chunk.arrived == pytest.approx(times[-1], abs=0.001)


def test_a_card_that_refuses_16_khz_is_resampled_and_its_channels_are_chosen_by_list(fake, mic):
    fake.play(1.5)
    (chunk,) = mic.read()
    assert_on_time(chunk)
    assert mic.levels_db == pytest.approx([-9.0, -17.0], abs=0.1) and mic.faults == ()


def test_the_reader_is_woken_once_when_the_samples_that_it_needs_have_come(fake, mic):
    fake.play(0.8)
    (chunk,), rung = mic.read(), []
    mic.on_ready = lambda: rung.append(fake.now)
    mic.expect(chunk.start + chunk.samples.shape[1] + 600)
    fake.play(0.032)
    assert not mic.ready and not rung
    fake.play(0.048)
    assert mic.ready and rung == [pytest.approx(0.848)]


def test_the_pop_at_the_start_is_left_out(fake, mic):
    fake.play(0.2)
    assert mic.read() == []


@pytest.mark.parametrize("flagged", [True, False])
def test_lost_samples_are_counted_and_the_timeline_stays_right(fake, mic, flagged):
    fake.play(0.8)
    fake.now += 0.3125
    fake.play(2.4, overflow=flagged)
    before, after = mic.read()
    assert_on_time(after)
    assert mic.gaps == 1 and after.start > before.start + before.samples.shape[1]


def test_a_reader_that_stalls_loses_the_oldest_audio_and_not_the_timeline(fake, mic):
    fake.play(0.8)
    mic.read()
    fake.play(8)
    (chunk,) = mic.read()
    assert_on_time(chunk)
    assert chunk.samples.shape[1] <= 4 * RATE and mic.gaps == 1


def test_an_unplugged_card_is_reported_and_found_again_by_name_in_a_new_list(fake, mic):
    fake.play(0.8)
    mic.read()
    fake.plugged.pop(0)
    fake.now += 5
    wait_for(lambda: "there is no input 'respeaker'" in mic.faults[0])
    fake.plugged.append("ReSpeaker 4 Mic Array (hw:4,0)")
    wait_for(lambda: not mic.faults)
    fake.play(0.8)
    assert_on_time(mic.read()[0])
    assert fake.opened.endswith("(hw:4,0)")


@pytest.mark.parametrize(
    ("name", "channels", "message"),
    [
        ("USB Audio", None, "could be .*hw:2.* or .*hw:3"),
        ("Respeeker 4 mic array", None, "Did you mean ReSpeaker"),
        ("ReSpeaker", [1, 6], "only 0 to 5"),
    ],
)
def test_a_wrong_choice_of_input_is_explained(fake, name, channels, message):
    with pytest.raises(UserError, match=message):
        card.find_input(name).choose_channels(channels)


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.integers(0, 999), st.floats(-300, 300), st.floats(0, 3))
def test_jitter_drift_and_a_stall_that_loses_nothing_make_no_gap(seed, drift_ppm, stall_s):
    rng, counter = np.random.default_rng(seed), SampleCounter()
    arrivals = np.arange(1000) * 0.016 * (1 + drift_ppm / 1e6) + rng.uniform(0, 0.03, 1000)
    arrivals[rng.integers(20, 500)] += stall_s
    used = [counter.count(0.016, arrived) for arrived in np.maximum.accumulate(arrivals)]
    assert all(used[20:]) and counter.gaps == 0 and counter.end_s == pytest.approx(16)


def room(channels=4, gain=0.01):
    """Two seconds of a sound that comes and goes, over a little noise."""
    rng = np.random.default_rng(0)
    sound = (np.arange(2 * RATE) % 6000 < 3000) * rng.normal(size=2 * RATE)
    return (gain * (sound + 0.05 * rng.normal(size=(channels, 2 * RATE)))).astype("f4")


def watched(samples, watch=None):
    watch = watch or ChannelWatch(tuple(range(1, len(samples) + 1)), RATE)
    return watch, np.hstack([watch.clean(piece) for piece in np.split(samples, 50, axis=1)])


def test_a_very_quiet_card_with_a_dc_offset_is_healthy_and_loses_the_offset():
    watch, cleaned = watched(room(gain=1e-5) + np.float32(0.01))
    assert watch.faults == ()
    np.testing.assert_allclose(cleaned, room(gain=1e-5), atol=1e-6)


@pytest.mark.parametrize("constant", [0.0, 0.25])
def test_a_muted_input_is_no_signal(constant):
    watch, cleaned = watched(np.full((2, 2 * RATE), constant, "f4"))
    assert watch.faults == (NO_SIGNAL,) and not cleaned.any()


def test_non_finite_samples_never_get_through():
    samples = room()
    samples[0, 5], samples[1, 9000] = np.nan, np.inf
    assert np.isfinite(watched(samples)[1]).all()


def test_channels_that_change_places_or_fail_while_running_are_named():
    samples = room()
    samples[1] = 0
    watch, _ = watched(samples)
    assert [fault[:17] for fault in watch.faults] == ["channel 2 is dead"]
    watched(samples[[0, 2, 0, 1]], watch)
    assert [fault.partition(".")[0] for fault in watch.faults] == [
        "channel 3 is a copy of channel 1",
        "channel 4 is dead",
    ]


def test_a_channel_that_turns_to_noise_is_muted_until_it_recovers():
    samples = room()
    samples[2] = np.random.default_rng(1).normal(0, 0.2, 2 * RATE)
    watch, cleaned = watched(samples)
    assert [fault[:26] for fault in watch.faults] == ["channel 3 gives loud noise"]
    assert cleaned[:, -RATE // 2 :].any(1).tolist() == [True, True, False, True]
    assert watched(room(), watch)[1][:, -RATE // 2 :].any(1).all() and watch.faults == ()


def test_the_only_microphone_among_empty_inputs_is_never_muted():
    samples = np.random.default_rng(2).normal(0, 1e-5, (4, 2 * RATE)).astype("f4")
    samples[0] *= 3000  # beside a fan
    assert watched(samples)[1][0, -100:].any()


def test_clipping_is_reported():
    assert "clips" in watched(room(gain=1).clip(-1, 1))[0].faults[0]
