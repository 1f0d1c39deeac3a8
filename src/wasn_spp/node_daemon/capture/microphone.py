"""A microphone that stays open. PortAudio's thread only copies, a keeper thread reopens, and `read` does the rest."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from math import ceil
from typing import Any, NamedTuple

import numpy as np

from wasn_spp.errors import UserError
from wasn_spp.node_daemon.capture import card
from wasn_spp.node_daemon.capture.channels import SILENT_DB, ChannelWatch
from wasn_spp.node_daemon.capture.counter import SampleCounter
from wasn_spp.node_daemon.events import Audio

STALL_S = 2.0  # without a delivery; a sound server can take 1.7 s over its first
RETRY_S = 1.0
CLOSE_S = 1.0  # closing hangs for as long as a sound server is frozen
_QUEUE_S = 4.0
_MOST_UNREAD = 5  # deliveries; a little over a block

log = logging.getLogger(__name__)


class _Delivery(NamedTuple):
    serial: int  # skips one wherever audio is missing
    frames: bytes  # (n, the card's channels) float32
    length: int
    arrived: float


class Microphone:
    """Raises UserError if the input cannot be opened at first. After that it reports faults and keeps trying."""

    def __init__(
        self, name: str | None, channels: Sequence[int] | None, rate: int, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.input = card.find_input(name)
        self.channels = self.input.choose_channels(channels)
        self.on_ready: Callable[[], object] = lambda: None  # called on PortAudio's thread
        self.on_read: Callable[[int, np.ndarray], object] = lambda first, samples: None
        self._awaited = _MOST_UNREAD
        self._name, self._rate, self._clock = name, rate, clock
        self._queue: deque[_Delivery] = deque(maxlen=round(_QUEUE_S / card.PERIOD_S))  # when full, the oldest goes
        self._serial = self._serial_read = self._gaps_logged = 0
        self._counter = SampleCounter()
        self._watch = ChannelWatch(self.channels, rate)
        self._next: int | None = None  # sample number; None at a break
        self._resampler: Any = None
        self._trouble = ""
        self._closing = threading.Event()
        self._stream = self._open()
        self._keeper = threading.Thread(target=self._keep_open, name="microphone", daemon=True)
        self._keeper.start()

    def _open(self) -> Any:
        self._serial += 1
        stream = card.open_stream(self.input, self.channels, self._rate, self._deliver)
        self.card_rate, self._last_heard, self._trouble = stream.samplerate, self._clock(), ""
        return stream

    def _deliver(self, frames: Any, count: int, _times: object, status: Any) -> None:
        self._serial += 2 if status.input_overflow else 1
        self._last_heard = self._clock()
        self._queue.append(_Delivery(self._serial, bytes(frames), count, self._last_heard))
        if len(self._queue) == self._awaited:
            self.on_ready()

    def expect(self, end: int | None) -> None:
        """Be `ready` when the samples should reach `end`, and in any case after about a block."""
        missing = None if end is None or self._next is None else (end - self._next) / self._rate / card.PERIOD_S
        self._awaited = _MOST_UNREAD if missing is None else min(max(ceil(missing), 1), _MOST_UNREAD)

    @property
    def ready(self) -> bool:
        return len(self._queue) >= self._awaited

    def _stalled(self) -> bool:
        return self._clock() - self._last_heard > STALL_S

    def _keep_open(self) -> None:
        while not self._closing.wait(RETRY_S):
            # Look twice: a process that was itself frozen has heard nothing either.
            if self._stream and self._stalled() and not self._closing.wait(10 * card.PERIOD_S) and self._stalled():
                self._trouble = "the sound system does not answer."
                self._stream = self._stream.close()
            if not self._stream:
                try:
                    card.rescan()
                    self.input = card.find_input(self._name)
                    self._stream = self._open()
                    log.info("opened %r again", self.input.name)
                except (UserError, card.portaudio().PortAudioError) as error:
                    self._trouble = str(error)
        if self._stream:
            self._stream.close()

    def read(self) -> list[Audio]:
        """All that has arrived since the last call, as one chunk unless it has gaps. Never waits."""
        chunks: list[Audio | None] = []
        run: list[_Delivery] = []
        end_s = 0.0
        while self._queue:
            delivery = self._queue.popleft()
            if delivery.serial != self._serial_read + 1:
                self._counter.interrupt()
            self._serial_read = delivery.serial
            if self._counter.count(delivery.length / self.card_rate, delivery.arrived):
                run.append(delivery)
                end_s = self._counter.end_s
            else:
                chunks.append(self._convert(run, end_s))
                run, self._next = [], None
        if self.gaps > self._gaps_logged * 10:
            self._gaps_logged = self.gaps
            log.warning("samples were lost (gap %d). If this goes on, the device is too busy", self.gaps)
        return [chunk for chunk in [*chunks, self._convert(run, end_s)] if chunk]

    def _convert(self, run: list[_Delivery], end_s: float) -> Audio | None:
        if not run:
            return None
        frames = np.frombuffer(b"".join([delivery.frames for delivery in run]), "f4")
        frames = frames.reshape(sum([delivery.length for delivery in run]), -1).take(self.channels, axis=1)
        if self._next is None:
            self._next = round((end_s - len(frames) / self.card_rate) * self._rate)
            self._resampler = None
            if self.card_rate != self._rate:
                from soxr import ResampleStream

                self._resampler = ResampleStream(self.card_rate, self._rate, len(self.channels))
        if self._resampler and not len(frames := self._resampler.resample_chunk(frames)):
            return None
        first, self._next = self._next, self._next + len(frames)
        held_s = end_s - self._next / self._rate  # still inside the resampler
        self.on_read(first, samples := self._watch.clean(np.ascontiguousarray(frames.T)))
        return Audio(first, samples, run[-1].arrived - held_s)

    @property
    def gaps(self) -> int:
        return self._counter.gaps

    @property
    def levels_db(self) -> tuple[float, ...]:
        return (SILENT_DB,) * len(self.channels) if self._stalled() else self._watch.levels_db

    @property
    def faults(self) -> tuple[str, ...]:
        if self._stalled():
            return (f"no input: {self._trouble.rstrip('.') or 'the microphone has stopped'}",)
        return self._watch.faults

    def close(self) -> bool:
        """False if PortAudio hangs. It would then hang the interpreter's exit too."""
        self._closing.set()
        self._keeper.join(CLOSE_S)
        return not self._keeper.is_alive()
