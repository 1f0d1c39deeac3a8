"""The daemon's event loop: a node on a transport, with audio that is posted to it or read from a recording."""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from math import inf

from wasn_spp.node_daemon.events import Audio, AudioEnd, Event, Tick, Usage
from wasn_spp.node_daemon.node import Node
from wasn_spp.node_daemon.published import encode
from wasn_spp.node_daemon.transport import Transport

log = logging.getLogger(__name__)

_MAX_SLEEP_S = 0.5  # so that `until` is asked now and then
_BACKLOG_SLEEP_S = 0.005
_USAGE_S = 1.0
_TICK = Tick()
_MAX_POSTED = 4096  # events; far more audio than a node that has fallen behind could still use


def play(recording: Iterator[Audio], node: Node, now: float) -> bool:
    """Give a node as much of a recording as its next block needs. Returns whether it needed any."""
    needed = node.samples_needed is not None
    while node.samples_needed is not None:
        node.step(now, next(recording, AudioEnd()))
    return needed


class Daemon:
    def __init__(
        self,
        node: Node,
        transport: Transport,
        recording: Iterable[Audio] | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.node, self._transport, self._clock = node, transport, clock
        self._recording = None if recording is None else iter(recording)
        self._posted: deque[Event] = deque(maxlen=_MAX_POSTED)
        self._needed: int | None = None
        self._stopping = False
        self._usage_due = -inf
        transport.dropped = node.counters.dropped

    def post(self, event: Event) -> None:
        """From any thread. Audio wakes the loop only once it completes a block."""
        self._posted.append(event)
        needed = self._needed
        if not isinstance(event, Audio) or event.restart or (needed is not None and _end(event) >= needed):
            self._transport.ring()

    def stop(self) -> None:
        """Safe in any thread or signal handler."""
        self._stopping = True
        self._transport.ring()

    def run(self, until: Callable[[], bool] | None = None) -> None:
        transport, clock = self._transport, self._clock
        wake = clock()
        while not self._stopping and (transport.backlog or not (until and until())):
            sleep_s = 0.0 if self._posted and self._posted_audio_is_due() else min(wake - clock(), _MAX_SLEEP_S)
            for received in transport.receive(_BACKLOG_SLEEP_S if transport.backlog else sleep_s):
                self._step(received)
            while self._posted:
                self._step(self._posted.popleft())
            if transport.backlog:  # a fast replay waits for its subscriber
                wake = clock()
                continue
            if clock() > self._usage_due:
                self._usage_due = clock() + _USAGE_S
                self._step(Usage(time.process_time()))
            wake = self._step(_TICK)
            self._needed = self.node.samples_needed
            if self._recording and self._needed is not None:
                play(self._recording, self.node, wake := clock())
                self._needed = None

    def _posted_audio_is_due(self) -> bool:
        """It may have come while `_needed` was out of date."""
        last = self._posted[-1]
        return isinstance(last, Audio) and self._needed is not None and _end(last) >= self._needed

    def _step(self, event: Event) -> float:
        output = self.node.step(self._clock(), event)
        self._send(output.messages)
        for link, publication in output.publications:
            self._transport.send(link, encode(publication))
        for notice in output.notices:
            log.log(*notice)
        return output.wake

    def _send(self, messages: list[tuple[str, bytes | None]]) -> None:
        for link, payload in messages:
            if payload is None:
                self._transport.hang_up(link)
            else:
                self._transport.send(link, payload)

    def close(self) -> None:
        if not self._transport.context.closed:
            self._send(self.node.leave())
            self._transport.close()


def _end(audio: Audio) -> int:
    return audio.start + audio.samples.shape[1]
