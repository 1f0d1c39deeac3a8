"""Real nodes on a simulated network, in one process and on simulated time. The same seed gives the same run."""

import heapq
import random
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import count
from math import inf
from typing import Any

from wasn_spp.dsp.stft import BLOCK_S
from wasn_spp.node_daemon.events import Audio, Event, Notice, Peers, Received, Tick
from wasn_spp.node_daemon.loop import play
from wasn_spp.node_daemon.node import Node
from wasn_spp.node_daemon.published import RENEW_S, Publication, Subscribe, encode
from wasn_spp.protocol.doubling import SECOND

_SUBSCRIBER = "#subscriber"
_SEGMENT_BYTES = 1400
_RETRANSMIT_S = 0.2  # Linux's least time-out
_RESET_S = 1.5  # a connection gives up on a message after this long, as the transport's do


@dataclass
class Weather:
    """What the network does to each message. TCP mends `loss`, which is per packet, but not the last three."""

    delay_s: float = 0.001
    jitter_s: float = 0.0  # uniform, either way
    loss: float = 0.0
    drop: float = 0.0
    duplicate: float = 0.0
    reorder: bool = False


@dataclass(eq=False)
class Host:
    """A machine that runs one node. Its clock reads `offset_s + (1 + skew) * time`."""

    node: Node
    offset_s: float = 0.0
    skew: float = 0.0
    extra_delay_s: float = 0.0  # on each of its links, each way
    recording: Iterator[Audio] | None = None
    listener: Callable[[Publication], None] | None = None
    notices: list[Notice] = field(default_factory=list)
    dials: dict[str, int] = field(default_factory=dict)  # address -> the connection's number
    held: list[Event] | None = None  # while frozen
    wake: float = inf

    def now(self, time: float) -> float:
        return self.offset_s + (1 + self.skew) * time


class MemoryNetwork:
    """A host's address is the name that it was added under."""

    def __init__(self, seed: int = 0, weather: Weather | None = None, time: float = 0.0) -> None:
        self.time, self.weather = time, weather or Weather()
        self.hosts: dict[str, Host] = {}
        self._random = random.Random(seed)
        self._names: dict[str, str] = {}
        self._announced = True
        self._sides: dict[str, int] = {}
        self._queue: list[tuple[float, int, Callable[..., None], tuple[Any, ...]]] = []
        self._order = count()
        self._last_arrival: dict[tuple[str, str, bool], float] = {}

    def at(self, time: float, action: Callable[..., None], *arguments: Any) -> None:
        heapq.heappush(self._queue, (max(float(time), self.time), next(self._order), action, arguments))

    def run(self, seconds: float = inf, until: Callable[[], bool] | None = None) -> None:
        """For `seconds`, or until the condition holds or nothing is left to happen."""
        end = self.time + seconds
        if not self._announced:
            self._announced = True
            for address in self.hosts:
                self.give(address, Peers(dict(self._names)))
        while self._queue and self._queue[0][0] <= end:
            if until and until():
                return
            self.time, _, action, arguments = heapq.heappop(self._queue)
            action(*arguments)
        self.time = end if end < inf else self.time

    def add(self, address: str, host: Host) -> Host:
        """Start a host, or restart it. All learn of it when the network next runs."""
        self.hosts[address], self._names[address], self._announced = host, host.node.settings.name, False
        return host

    def kill(self, address: str) -> None:
        del self.hosts[address]

    def leave(self, address: str) -> None:
        """A clean exit."""
        host = self.hosts.pop(address)
        for link, payload in host.node.leave():
            self._send(address, host, link, payload or b"")

    def freeze(self, address: str) -> None:
        self.hosts[address].held = []

    def thaw(self, address: str) -> None:
        host = self.hosts[address]
        held, host.held, host.wake = host.held or [], None, inf
        for event in held:
            self.give(address, event)
        self._wake(address, host, self.time)

    def partition(self, *groups: Collection[str]) -> None:
        """Each group reaches only itself, and so do the hosts in no group. With no groups, heal."""
        self._sides = {address: side for side, group in enumerate(groups, 1) for address in group}

    def subscribe(
        self, address: str, listener: Callable[[Publication], None], request: Subscribe | None = None
    ) -> None:
        host, payload = self.hosts[address], encode(request or Subscribe())
        host.listener = listener

        def renew() -> None:
            if self.hosts.get(address) is host and host.listener is listener:
                self.give(address, Received(_SUBSCRIBER, payload))
                if host.node.settings.mode != "fast":
                    self.at(self.time + RENEW_S, renew)

        renew()

    def capture(self, address: str, pieces: Iterable[tuple[float, Audio]]) -> None:
        """A live sound card: each piece arrives at its time."""
        host, stream = self.hosts[address], iter(pieces)

        def deliver(audio: Audio | None) -> None:
            if self.hosts.get(address) is not host:
                return
            if audio:
                self.give(address, audio._replace(arrived=host.now(self.time)))
            if following := next(stream, None):
                self.at(following[0], deliver, following[1])

        deliver(None)

    def give(self, address: str, event: Event) -> None:
        host = self.hosts[address]
        if host.held is not None:
            host.held.append(event)
        else:
            self._step(address, host, event)

    def _step(self, address: str, host: Host, event: Event) -> None:
        now = host.now(self.time)
        output = host.node.step(now, event)
        for link, payload in output.messages:
            if payload is None:
                host.dials.pop(link, None)
            else:
                self._send(address, host, link, payload)
        for _, publication in output.publications:
            if host.listener:
                host.listener(publication)
        host.notices = [*host.notices, *output.notices][-100:] if output.notices else host.notices
        wake = now if host.recording and play(host.recording, host.node, now) else output.wake
        self._wake(address, host, self.time + (wake - now) / (1 + host.skew) + 1e-9 * (wake > now))

    def _wake(self, address: str, host: Host, time: float) -> None:
        if time < host.wake:
            host.wake = time
            self.at(time, self._tick, address, host, time)

    def _tick(self, address: str, host: Host, time: float) -> None:
        if host.wake == time and self.hosts.get(address) is host and host.held is None:
            host.wake = inf
            self._step(address, host, Tick())

    def _send(self, source: str, host: Host, link: str, payload: bytes) -> None:
        if link.startswith("#"):
            number, _, dialler = link[1:].partition(" ")
            target = dialler.removesuffix(SECOND)
            connection, arrives_as = int(number), source + dialler[len(target) :]
        else:
            target, connection = link.removesuffix(SECOND), host.dials.setdefault(link, next(self._order))
            arrives_as = f"#{connection} {source}{link[len(target) :]}"
        weather, chance = self.weather, self._random.random
        if target not in self.hosts or self._sides.get(source) != self._sides.get(target) or chance() < weather.drop:
            return
        delay_s = weather.delay_s + weather.jitter_s * (2 * chance() - 1)
        if weather.loss:
            delay_s += max(self._mending_s() for _ in range(0, len(payload), _SEGMENT_BYTES))
            if delay_s > _RESET_S:
                return
        arrival = self.time + delay_s + host.extra_delay_s + self.hosts[target].extra_delay_s
        if not weather.reorder:
            lane = source, target, link.endswith(SECOND)
            arrival = self._last_arrival[lane] = max(arrival, self._last_arrival.get(lane, -inf))
        for _ in range(1 + (chance() < weather.duplicate)):
            self.at(arrival, self._arrive, target, connection, Received(arrives_as, payload))

    def _mending_s(self) -> float:
        """TCP learns of a loss from the next block's message, and of a second loss by a time-out that doubles."""
        waited_s, wait_s, timeout_s = 0.0, BLOCK_S, _RETRANSMIT_S
        while waited_s <= _RESET_S and self._random.random() < self.weather.loss:
            waited_s, wait_s, timeout_s = waited_s + wait_s + 2 * self.weather.delay_s, timeout_s, 2 * timeout_s
        return waited_s

    def _arrive(self, target: str, connection: int, received: Received) -> None:
        host = self.hosts.get(target)
        if host and (received.link.startswith("#") or host.dials.get(received.link) == connection):
            self.give(target, received)
