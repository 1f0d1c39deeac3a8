"""Files as phones make them."""

import av
import numpy as np
import soundfile
import soxr

from wasn_spp.node_daemon.audio.placement import Placement
from wasn_spp.node_daemon.audio.probe import probe


def write_m4a(path, samples, rate, kind="ipod", codec="aac"):
    """(channels, samples) as AAC in MP4, or in another of FFmpeg's kinds of file."""
    layout = "mono" if len(samples) == 1 else "stereo"
    frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples, "f4"), "fltp", layout)
    frame.sample_rate, frame.pts = rate, 0
    with av.open(str(path), "w", kind) as container:
        stream = container.add_stream(codec, rate, layout=layout, bit_rate=96_000)
        container.mux(stream.encode(frame) + stream.encode(None))


def record_by_hand(path, scene, device, spans_s=None, drift_ppm=0.0, rate=None):
    """Save these (start, end) of what one device hears, one after the other, on a clock of its own."""
    samples, rate = scene.recordings[device].T, rate or scene.rate
    true_rate = rate * (1 + drift_ppm * 1e-6)
    if true_rate != scene.rate:
        samples = soxr.resample(samples, scene.rate, true_rate)
    if spans_s:
        samples = np.concatenate([samples[round(start * true_rate) : round(end * true_rate)] for start, end in spans_s])
    soundfile.write(path, samples, rate, "PCM_24")
    return Placement.whole(probe(path))
