"""Decode a file from start to end: with libsndfile, or with FFmpeg for what phones record."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile

from wasn_spp.errors import UserError
from wasn_spp.node_daemon.audio.headers import Headless, audio_extent

_FFMPEG_SUFFIXES = {".m4a", ".mp4", ".mov", ".aac", ".3gp", ".amr", ".webm", ".mka", ".wma"}
SUFFIXES = frozenset(
    {".wav", ".wave", ".bwf", ".rf64", ".w64", ".flac", ".aif", ".aiff", ".aifc", ".caf"}
    | {".mp3", ".ogg", ".oga", ".opus"}
    | _FFMPEG_SUFFIXES
)
_FFMPEG_FORMATS = "mov,aac,amr,matroska,asf,wav,caf,ogg"  # not its playlists, which can name other files and URLs
# How MP4 and its kin, WebM, WMA, AMR and AAC begin. libsndfile takes a file that it does not know for whatever the name
# says, so it would make noise of one of these that is called ".mp3".
_FFMPEG_SIGNATURES = re.compile(rb"....ftyp|\x1aE\xdf\xa3|0&\xb2u|#!AMR|\xff[\xf0\xf1\xf8\xf9]", re.DOTALL)
_RAW_SUBTYPES = {"PCM_S8", "PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW", "ALAW"}
CHUNK_SAMPLES = 8192  # a decoding error loses up to this much before it
_UNKNOWN_SAMPLES = 1 << 62  # libsndfile gives the largest number it has
_LENGTH_SLACK_S = 0.5  # lossy formats state their length roughly


@dataclass
class Decoded:
    rate: int
    channels: int
    chunks: Iterator[np.ndarray]  # float32. They end early, with `cut` set, where the file does
    cut: bool = False
    unfinished: bool = False  # the header's length was too short, and is ignored


class _Forward(soundfile.SoundFile):
    """soundfile seeks after each read of a seekable file. That clicks in MP3, and fails in a FLAC that was cut."""

    def seekable(self) -> bool:
        return False


@contextmanager
def decode(path: Path) -> Iterator[Decoded]:
    with ExitStack() as stack:
        try:
            if not path.stat().st_size:
                raise UserError(f"{path} is empty (0 bytes). Copy it again from the recorder, or leave it out.")
            with path.open("rb") as file:
                for_ffmpeg = _FFMPEG_SIGNATURES.match(file.read(8))
            decoded = _with_ffmpeg(path, stack) if for_ffmpeg else _with_libsndfile(path, stack)
        except soundfile.LibsndfileError as error:
            decoded = _with_ffmpeg(path, stack, error.error_string.rstrip("."))
        except OSError as error:
            raise UserError(f"cannot read {path}: {error.strerror}.") from None
        yield decoded


def _with_libsndfile(path: Path, stack: ExitStack) -> Decoded:
    extent = audio_extent(path)
    file = stack.enter_context(_Forward(path))
    unfinished = False
    if extent and extent.unfinished:
        if file.subtype not in _RAW_SUBTYPES:
            raise UserError(f"{path} has an unfinished header. Mend it with: sox --ignore-length IN OUT.wav")
        raw, unfinished = stack.enter_context(Headless(path, extent.start)), True
        endian = "BIG" if file.format == "AIFF" and file.endian != "LITTLE" else "LITTLE"
        file = stack.enter_context(_Forward(raw, "r", file.samplerate, file.channels, file.subtype, endian, "RAW"))

    def chunks() -> Iterator[np.ndarray]:
        missing = file.frames if file.frames < _UNKNOWN_SAMPLES else 0
        try:
            while len(chunk := file.read(CHUNK_SAMPLES, "float32", always_2d=True)):
                missing -= len(chunk)
                yield chunk.T
            decoded.cut |= missing > _LENGTH_SLACK_S * file.samplerate
        except soundfile.LibsndfileError:
            decoded.cut = True

    decoded = Decoded(file.samplerate, file.channels, chunks(), bool(extent and extent.cut), unfinished)
    return decoded


def _with_ffmpeg(path: Path, stack: ExitStack, first_refusal: str = "") -> Decoded:
    expected = not first_refusal or path.suffix.lower() in _FFMPEG_SUFFIXES
    damaged = UserError(
        f"cannot read {path}: it is not audio, or the recorder stopped before it wrote the index. "
        "The program untrunc can rebuild that from a whole recording of the same device."
        if expected
        else f"cannot read {path}: it is not audio, or its header is damaged ({first_refusal}). "
        "Audacity's File > Import > Raw Data can rescue a WAV."
    )
    try:
        import av
    except ModuleNotFoundError:
        missing = UserError(f"reading {path} needs PyAV. From the checkout, run: pip install '.[m4a]'")
        raise (missing if expected else damaged) from None
    try:
        source = stack.enter_context(path.open("rb"))
        container = stack.enter_context(av.open(source, "r", options={"format_whitelist": _FFMPEG_FORMATS}))
        if not container.streams.audio:
            raise UserError(f"{path} has no sound track. Leave it out.")
        stream = container.streams.audio[0]
        frames = container.decode(stream)
        first = next(frames)  # the container's rate is half the true one in HE-AAC
    except (av.FFmpegError, StopIteration, OSError):
        raise damaged from None

    def chunks() -> Iterator[np.ndarray]:
        packed = av.AudioResampler("flt", first.layout, first.sample_rate, CHUNK_SAMPLES)
        missing_s = float(stream.duration * stream.time_base) if stream.duration and stream.time_base else 0.0

        def whole_frames() -> Iterator[av.AudioFrame | None]:
            yield first
            try:
                yield from frames
            except av.FFmpegError:
                decoded.cut = True
            yield None  # flushes

        for frame in whole_frames():
            try:
                pieces = packed.resample(frame)
            except ValueError:  # the rate or the channels change midway
                decoded.cut = True
                return
            for piece in pieces:
                missing_s -= piece.samples / first.sample_rate
                yield piece.to_ndarray().reshape(piece.samples, -1).T
        decoded.cut |= missing_s > _LENGTH_SLACK_S and container.format.name != "aac"  # which only estimates it

    decoded = Decoded(first.sample_rate, len(first.layout.channels), chunks())
    return decoded
