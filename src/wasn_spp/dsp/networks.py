"""The three learned stages, run with onnxruntime. Levels enter them in dB."""

from collections.abc import Collection, Sequence
from functools import cache
from pathlib import Path

import numpy as np
import onnxruntime

from wasn_spp.dsp.bands import BANDS, EDGES, LOW_BANDS
from wasn_spp.dsp.likeness import KEPT_BLOCKS
from wasn_spp.dsp.stft import BLOCK_FRAMES

BINS = int(EDGES[-1])  # the networks take 16 kHz analysis; at 8 kHz the upper bins hold ABSENT_DB
ABSENT_DB = -12
PITCH_BINS = slice(2, 66)  # up to 2 kHz, where harmonics stand out

SCOUT_INPUTS = {
    "own": (BLOCK_FRAMES + 1, BANDS),  # the observation's levels_db
    "pitch": (BLOCK_FRAMES, PITCH_BINS.stop - PITCH_BINS.start),  # its fine_db
    "room": (2 * BLOCK_FRAMES + 2, LOW_BANDS),  # the mean over all devices, then Crosstalk.explain
}
REFEREE_INPUTS = {"figures": (74,), "course": (2 * KEPT_BLOCKS, 22)}  # see the default method's referee.py
DECISION_INPUTS = {
    "fine": (2 * BLOCK_FRAMES, BINS),  # the talker's mean, then the loudest other talker as it reaches this one's lead
    "bands": (3 * BLOCK_FRAMES + 3, BANDS),  # their lead, the loudest other lead, all devices, PSDs and shape
    "facts": (4,),  # ten times: the talker's total weight, log of the device count, any rivals; the worst cross-talk
}


@cache
def _session(file: str) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])


class Network:
    """A recurrent model, from a file whose last input and last output are its state, and a state for each sequence.

    The first axis of the scout's arrays is the blocks of one sequence. The others' is one block of each sequence.
    """

    def __init__(self, file: Path) -> None:
        self._session = _session(str(file))
        self._blank = np.zeros(self._session.get_inputs()[-1].shape[1], "f4")
        self._outputs = [output.name for output in self._session.get_outputs()]
        self._states: dict[int, np.ndarray] = {}

    def __call__(self, inputs: dict[str, np.ndarray], sequences: Sequence[int] = (0,)) -> list[np.ndarray]:
        state = np.array([self._states.get(sequence, self._blank) for sequence in sequences])
        *outputs, state = self._session.run(self._outputs, inputs | {"state": state})
        self._states.update(zip(sequences, state, strict=True))
        return outputs

    def keep(self, sequences: Collection[int]) -> None:
        """Forget all others."""
        self._states = {sequence: state for sequence, state in self._states.items() if sequence in sequences}
