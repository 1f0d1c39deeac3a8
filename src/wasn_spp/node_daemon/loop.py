"""The daemon's event loop: a node on a transport, with audio from a sound card or a recording."""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from math import inf
from typing import Protocol

from wasn_spp.node_daemon.events import Audio, AudioEnd, Event, Tick, Usage
from wasn_spp.node_daemon.node import Node
from wasn_spp.node_daemon.published import encode
from wasn_spp.node_daemon.transport import Transport

log = logging.getLogger(__name__)

_MAX_SLEEP_S = 0.5  # so that `until` is asked now and then
_BACKLOG_SLEEP_S = 0.005
_USAGE_S = 1.0
_TICK = Tick()


class Card(Protocol):
    """Live audio. It rings the transport once it is `ready`, so that the loop wakes for it once a block."""

    def expect(self, end: int | None) -> None: ...

    @property
    def ready(self) -> bool: ...

    def read(self) -> list[Audio]: ...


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
        card: Card | None = None,
    ) -> None:
        self.node, self._transport, self._clock, self._card = node, transport, clock, card
        self._recording = None if recording is None else iter(recording)
        self._posted: deque[Event] = deque()
        self._stopping = False
        self._usage_due = -inf
        transport.dropped = node.counters.dropped

    def post(self, event: Event) -> None:
        """From any thread."""
        self._posted.append(event)
        self._transport.ring()

    def stop(self) -> None:
        """Safe in any thread or signal handler."""
        self._stopping = True
        self._transport.ring()

    def run(self, until: Callable[[], bool] | None = None) -> None:
        transport, clock, card = self._transport, self._clock, self._card
        wake = clock()
        while not self._stopping and (transport.backlog or not (until and until())):
            sleep_s = 0.0 if card and card.ready else min(wake - clock(), _MAX_SLEEP_S)
            for received in transport.receive(_BACKLOG_SLEEP_S if transport.backlog else sleep_s):
                self._step(received)
            while self._posted:
                self._step(self._posted.popleft())
            for audio in card.read() if card and card.ready else ():
                self._step(audio)
            if transport.backlog:  # a fast replay waits for its subscriber
                wake = clock()
                continue
            if clock() > self._usage_due:
                self._usage_due = clock() + _USAGE_S
                self._step(Usage(time.process_time()))
            wake = self._step(_TICK)
            if card:
                card.expect(self.node.samples_needed)
            elif self._recording and self.node.samples_needed is not None:
                play(self._recording, self.node, wake := clock())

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
