"""Files as recorders really leave them: every format gives the same samples, or a message that names the cause."""

import struct
import sys
from contextlib import suppress

import av
import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.recordings import write_m4a
from wasn_spp.errors import UserError
from wasn_spp.node_daemon.audio.placement import Cursor, Piece, Placement, cursor
from wasn_spp.node_daemon.audio.probe import probe
from wasn_spp.node_daemon.audio.wav_writer import wav_writer
from wasn_spp.tools.lab.scoring import si_sdr_db

RATE, SECONDS = 16000, 3


def tones(times_s):
    """(2, samples), known exactly at any time."""
    swell = 0.2 + 0.1 * np.sin(7 * times_s)
    return swell * np.sin(2 * np.pi * np.outer([210, 330], times_s + 0.1 * times_s**2))


def sound(rate=RATE):
    return tones(np.arange(SECONDS * rate) / rate)


def saved(path, subtype="PCM_16", rate=RATE, **options):
    soundfile.write(path, sound(rate).T, rate, subtype, **options)
    return path


def read(path):
    file = probe(path)
    return cursor(Placement.whole(file), RATE).read(0, round(file.duration_s * RATE))[0]


def assert_sound(samples, least_db=60):
    inner = slice(400, min(samples.shape[1], SECONDS * RATE) - 400)
    for got, wanted in zip(samples, sound(), strict=True):
        assert si_sdr_db(got[inner], wanted[inner]) > least_db


@pytest.mark.parametrize(
    ("name", "subtype", "rate", "least_db"),
    [
        ("a.wav", "PCM_16", 16000, 60),
        ("Zoë's phone.WAV", "PCM_24", 44100, 60),
        ("a.wav", "PCM_32", 96000, 60),
        ("a.wav", "FLOAT", 22050, 60),
        ("a.wav", "ULAW", 8000, 30),
        ("a.rf64", "PCM_24", 48000, 60),
        ("a.w64", "PCM_16", 32000, 60),
        ("a.flac", "PCM_24", 48000, 60),
        ("a.aiff", "PCM_16", 44100, 60),
        ("a.caf", "PCM_16", 44100, 60),
        ("a.ogg", "VORBIS", 44100, 20),
        ("a.ogg", "OPUS", 48000, 20),
        ("a.mp3", "MPEG_LAYER_III", 44100, 30),
    ],
)
def test_formats_give_the_same_samples(tmp_path, name, subtype, rate, least_db):
    path = saved(tmp_path / name, subtype, rate)
    file = probe(path)
    assert (file.rate, file.channels, file.samples, file.warnings) == (rate, 2, SECONDS * rate, ())
    assert_sound(read(path), least_db)


@pytest.mark.parametrize("name", ["memo.m4a", "really an m4a.mp3"])
def test_m4a_is_read_without_its_encoders_delay(tmp_path, name):
    write_m4a(tmp_path / name, sound(44100), 44100)
    assert probe(tmp_path / name).warnings == ()
    assert probe(tmp_path / name).duration_s == pytest.approx(SECONDS, abs=0.03)
    assert_sound(read(tmp_path / name), 15)


@pytest.mark.parametrize(
    ("suffix", "kind", "codec"),
    [
        ("m4a", "ipod", "aac"),
        ("mov", "mov", "aac"),
        ("3gp", "3gp", "aac"),
        ("aac", "adts", "aac"),
        ("webm", "webm", "libopus"),
        ("wma", "asf", "wmav2"),
    ],
)
def test_what_a_phone_records_reads_the_same_under_a_wrong_name(tmp_path, suffix, kind, codec):
    write_m4a(path := tmp_path / f"memo.{suffix}", sound(48000), 48000, kind, codec)
    assert probe(path).duration_s == pytest.approx(SECONDS, abs=0.05)
    samples = read(path)
    for name in ("memo.mp3", "memo.wav", "memo.au"):
        path = path.rename(tmp_path / name)
        assert probe(path).warnings == () and np.array_equal(read(path), samples)


def test_an_mp3_that_begins_with_padding_is_read(tmp_path):
    path = saved(tmp_path / "a.mp3", "MPEG_LAYER_III", 44100)
    path.write_bytes(bytes(100) + path.read_bytes())
    assert_sound(read(path), 30)


@pytest.mark.parametrize("name", ["memo.m4a", "memo.mp3"])
def test_m4a_without_the_extra_says_what_to_install(tmp_path, monkeypatch, name):
    write_m4a(tmp_path / name, sound(), RATE)
    monkeypatch.setitem(sys.modules, av.__name__, None)
    with pytest.raises(UserError, match=rf"{name} needs PyAV.*\[m4a\]"):
        probe(tmp_path / name)


def test_m4a_cut_before_its_index_is_refused_with_a_remedy(tmp_path):
    write_m4a(path := tmp_path / "memo.m4a", sound(), RATE)
    path.write_bytes(path.read_bytes()[:8000])
    with pytest.raises(UserError, match=r"memo.m4a.*index.*untrunc"):
        probe(path)


def test_a_playlist_is_not_followed(tmp_path):
    saved(tmp_path / "other.wav")
    (tmp_path / "list.m4a").write_text("ffconcat version 1.0\nfile other.wav\n")
    with pytest.raises(UserError, match="not audio"):
        probe(tmp_path / "list.m4a")


@pytest.mark.parametrize("name", ["a.wav", "a.aiff", "a.rf64", "a.flac", "a.mp3"])
def test_a_cut_file_is_used_as_far_as_it_goes(tmp_path, name):
    path = saved(tmp_path / name, None)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3 | 1])
    file = probe(path)
    assert 1.3 < file.duration_s < 2.3
    assert [f"{name} is cut off" in warning for warning in file.warnings] == [True]
    assert_sound(read(path), 20)


@pytest.mark.parametrize("stated_bytes", [0, 6000])
@pytest.mark.parametrize("reserved_bytes", [0, 600_000])
@pytest.mark.parametrize("name", ["a.wav", "a.rf64", "a.aiff"])
def test_an_unfinished_header_is_not_believed(tmp_path, name, stated_bytes, reserved_bytes):
    path = saved(tmp_path / name, "PCM_24")
    data = bytearray(path.read_bytes())
    if name == "a.wav":
        struct.pack_into("<I", data, 4, 36 + stated_bytes)
        struct.pack_into("<I", data, data.index(b"data") + 4, stated_bytes)
    elif name == "a.rf64":
        struct.pack_into("<3Q", data, data.index(b"ds64") + 8, 96 + stated_bytes, stated_bytes, stated_bytes // 6)
    else:
        struct.pack_into(">I", data, 4, 46 + stated_bytes)
        struct.pack_into(">I", data, data.index(b"COMM") + 10, stated_bytes // 6)
        struct.pack_into(">I", data, data.index(b"SSND") + 4, 8 + stated_bytes)
    path.write_bytes(data + bytes(reserved_bytes))
    file = probe(path)
    assert file.samples == SECONDS * RATE
    assert ["unfinished header" in warning for warning in file.warnings] == [True]
    assert_sound(read(path))


def test_a_flac_that_never_got_its_length(tmp_path):
    data = bytearray((path := saved(tmp_path / "a.flac")).read_bytes())
    data[22:26] = bytes(4)
    path.write_bytes(data)
    assert probe(path).samples == SECONDS * RATE
    assert_sound(read(path))


def test_a_header_written_to_a_pipe_is_no_fault(tmp_path):
    data = bytearray((path := saved(tmp_path / "a.wav")).read_bytes())
    data[4:8] = data[40:44] = b"\xff" * 4
    path.write_bytes(data)
    assert (probe(path).samples, probe(path).warnings) == (SECONDS * RATE, ())


@pytest.mark.parametrize(
    "tail",
    [b"iXML" + struct.pack("<I", 4000) + b"x" * 4000, b"ID3\x03\0\0\0\0\x1f\x20" + b"y" * 4000],
    ids=["chunk", "tag"],
)
def test_metadata_after_the_samples_is_not_audio(tmp_path, tail):
    path = saved(tmp_path / "a.wav")
    path.write_bytes(path.read_bytes() + tail)
    assert (probe(path).samples, probe(path).warnings) == (SECONDS * RATE, ())


@pytest.mark.parametrize(("kept_bytes", "cause"), [(0, "is empty"), (30, "header is damaged"), (44, "holds no audio")])
def test_a_file_with_nothing_to_use_is_refused(tmp_path, kept_bytes, cause):
    path = saved(tmp_path / "a.wav")
    path.write_bytes(path.read_bytes()[:kept_bytes])
    with pytest.raises(UserError, match=f"a.wav.*{cause}"):
        probe(path)


@pytest.mark.parametrize(("rate", "channels", "cause"), [(4000, 1, "4000 Hz"), (16000, 65, "limit is 64")])
def test_limits(tmp_path, rate, channels, cause):
    soundfile.write(tmp_path / "a.wav", np.ones((10, channels)), rate)
    with pytest.raises(UserError, match=cause):
        probe(tmp_path / "a.wav")


def test_samples_that_are_not_numbers_become_zeros(tmp_path):
    samples = sound(48000)
    samples[0, [5000, 6000, 7000]] = np.nan, np.inf, 1e30
    soundfile.write(path := tmp_path / "a.wav", samples.T, 48000, "FLOAT")
    assert "has 3 samples that are not numbers" in probe(path).warnings[0]
    assert_sound(read(path), 35)


def test_dead_channels_are_named_and_dropped_but_quiet_ones_are_not(tmp_path):
    loud, other = sound()
    soundfile.write(path := tmp_path / "a.wav", np.c_[0 * loud, loud, 0 * loud + 0.1, other / 100], RATE, "PCM_24")
    file = probe(path)
    assert "no signal on channel 0, 2" in file.warnings[0]
    assert Placement.whole(file).channels == (1, 3)
    assert_sound(read(path))


@pytest.mark.parametrize(("scale", "finding"), [(0, "no signal at all"), (1, "no signal in its last 3.0 s")])
def test_zeros_are_not_taken_for_a_quiet_room(tmp_path, scale, finding):
    soundfile.write(path := tmp_path / "a.wav", np.r_[sound()[0] * scale, np.zeros(3 * RATE)], RATE)
    assert [finding in warning for warning in probe(path).warnings] == [True]


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(
    st.sampled_from(["a.wav", "a.aiff", "a.rf64"]),
    st.lists(st.tuples(st.integers(0, 109), st.integers(0, 255)), max_size=4),
    st.integers(0, 3000),
)
def test_any_damage_to_a_header_gives_audio_or_a_message(tmp_path_factory, name, changes, kept_bytes):
    soundfile.write(path := tmp_path_factory.mktemp("damaged") / name, sound()[:, :700].T, RATE)
    data = bytearray(path.read_bytes())
    for position, value in changes:
        data[position] = value
    path.write_bytes(data[: 3000 - kept_bytes])
    with suppress(UserError):
        assert np.isfinite(read(path)).all()


def test_offset_drift_and_a_pause(tmp_path):
    true_rate = 44100 * 1.0002
    times_s = np.r_[0.25 + np.arange(44100) / true_rate, 2 + np.arange(44100) / true_rate]
    soundfile.write(path := tmp_path / "a.wav", tones(times_s).T, 44100, "FLOAT")
    placement = Placement(str(path), 44100, (1,), (Piece(0, 44100, 0.25), Piece(44100, 88200, 2.0)), 200.0)
    np.testing.assert_allclose(placement.times_s(np.arange(88200)), times_s)
    np.testing.assert_allclose(placement.file_samples(np.array([0, 1.5, times_s[50000]])), [np.nan, np.nan, 50000])

    source, wanted = cursor(placement, RATE), sound()[1]
    for first, recorded in [(0, False), (5000, True), (16000, True), (24000, False), (44000, True), (48000, False)]:
        samples, covered = source.read(first, 3000)
        assert covered == 3000 * recorded
        np.testing.assert_allclose(samples[0], wanted[first : first + 3000] if recorded else 0, atol=1e-3)


def test_a_file_at_the_analysis_rate_is_untouched(tmp_path):
    assert np.array_equal(read(saved(tmp_path / "a.wav", "FLOAT")), sound().astype("f4"))


spans = st.lists(st.tuples(st.integers(0, 9), st.integers(1, 20)), max_size=12)


@settings(derandomize=True, deadline=None, database=None)
@given(spans, spans)
def test_a_cursor_reads_what_one_array_would_give(chunk_spans, read_spans):
    whole, chunks, end = np.zeros((1, 500), "f4"), [], 0
    for gap, size in chunk_spans:
        start, end = end + gap, end + gap + size
        whole[0, start:end] = np.arange(start, end) + 1
        chunks.append((start, whole[:, start:end]))
    source, first = Cursor(chunks, 1), 0
    for step, count in read_spans:
        first += 3 * step
        samples, covered = source.read(first, count)
        assert np.array_equal(samples, whole[:, first : first + count])
        assert covered == np.count_nonzero(samples)


def test_a_wav_that_was_not_finished_leaves_no_file(tmp_path):
    with pytest.raises(KeyboardInterrupt), wav_writer(tmp_path / "a.wav", RATE, 2, RATE) as write:
        write(sound())
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("samples", "kind"), [(RATE, "WAV"), (1 << 29, "RF64")])
def test_a_wav_over_4_gb_is_rf64(tmp_path, samples, kind):
    with wav_writer(tmp_path / "a.wav", RATE, 2, samples) as write:
        write(sound())
    assert soundfile.info(tmp_path / "a.wav").format == kind
    assert_sound(read(tmp_path / "a.wav"))
