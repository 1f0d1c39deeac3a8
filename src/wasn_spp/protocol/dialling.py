"""Which of the known addresses to keep a link to: a few, however many there are."""

from collections.abc import Collection, Iterator, Mapping
from math import inf

from wasn_spp.protocol.doubling import SECOND
from wasn_spp.protocol.neighbour import Neighbour
from wasn_spp.protocol.plan import DIALS, preference

_MAX_DIALS = 2 * DIALS  # with those that do not answer; these stay dialled, which heals a partition at once
_TRIAL_S = 1.5  # then a fresh connection is tried, which escapes TCP's growing back-off
_PROBE_S = 20.0  # a handshake costs as much as a few blocks
_CALM_S = 0.9  # between updates, while every dialled address answers and has room
_CROWDED_REST_S = 120.0
_QUICK_PROBES = 4  # after a start, addresses that were never tried are probed one after the other


class Dialler:
    """Takes addresses in an order of its own until DIALS answer, and probes the rest in turn for another network."""

    def __init__(self, name: str) -> None:
        self._name = name
        self.names: dict[str, str] = {}  # by address, in order of preference; "" where unknown
        self.dials: dict[str, float] = {}  # since when each is open
        self.probe: str | None = None
        self._probed: float | None = None
        self._probes = 0
        self._enough = DIALS
        self._tried: dict[str, float] = {}
        self._silent: set[str] = set()
        self._met: dict[str, int] = {}
        self._resting: dict[str, float] = {}
        self._doubled: set[str] = set()  # the addresses that have a second connection
        self._updated, self._linked = -inf, 0  # when, and with how many neighbours

    def set_peers(self, names: Mapping[str, str]) -> None:
        order = sorted(names, key=lambda address: (preference(self._name, names[address] or address), address))
        self.names = {address: names[address] for address in order}
        # In a small network everyone links to everyone, which puts each device one hop from the root.
        self._enough = _MAX_DIALS if len({name or address for address, name in names.items()}) <= _MAX_DIALS else DIALS
        self._silent &= names.keys()
        self._updated = -inf
        for memory in (self._tried, self._met, self._resting):
            for address in memory.keys() - names.keys():
                del memory[address]

    def met(self, link: str, id: int) -> None:
        if link in self.names:
            self._met[link] = id
            self._silent.discard(link)

    def rest(self, link: str, until: float) -> None:
        if link in self.names:
            self._resting[link] = until

    def prefer(self, link: str) -> None:
        """Keep a link that a probe found to lead to another network."""
        if link in self.names:
            self.names = {link: self.names[link]} | self.names

    def due(self, now: float, neighbours: Collection[Neighbour]) -> bool:
        sound = {neighbour.link for neighbour in neighbours if not neighbour.last.crowded}
        return now >= self._updated + _CALM_S or len(neighbours) < self._linked or not self.dials.keys() <= sound

    def update(
        self, now: float, neighbours: Mapping[int, Neighbour], keep: Collection[str]
    ) -> tuple[list[str], list[str]]:
        """The addresses to hang up, and then those to dial. Links in `keep` stay."""
        routes = {neighbour.link for neighbour in neighbours.values()}
        self._updated, self._linked = now, len(neighbours)
        for neighbour in neighbours.values():
            if neighbour.last.crowded and neighbour.link not in keep and len(routes) > 2:
                self.rest(neighbour.link, now + _CROWDED_REST_S)
        linked = {neighbour.name for neighbour in neighbours.values()}
        expired = {address for address, since in self.dials.items() if address not in routes and now > since + _TRIAL_S}
        self._silent |= expired

        def reached(address: str) -> bool:
            return address in routes or self._met.get(address) in neighbours or self.names[address] in linked

        wanted, hopeful = set[str](), set[str | int]()
        for address in self._awake(now):
            if len(hopeful) >= self._enough or len(wanted) >= _MAX_DIALS:
                break
            if address in routes or not reached(address):
                wanted.add(address)
            if reached(address) or address not in self._silent:
                hopeful.add(self.names[address] or self._met.get(address, address))
        self._move_probe(now, (a for a in self._awake(now) if a not in wanted and not reached(a)), len(neighbours) < 2)
        wanted.update(self.dials.keys() & keep, [self.probe] if self.probe else [])

        closing = [address for address in self.dials if address not in wanted or address in expired]
        for address in closing:
            del self.dials[address]
        opening = sorted(wanted - self.dials.keys())
        self.dials |= dict.fromkeys(opening, now)
        self._tried |= dict.fromkeys(opening, now)
        return closing, opening

    def redouble(self, now: float, tree_links: Collection[Neighbour]) -> list[str]:
        """The side that dialled a link makes its second connection. Returns those to hang up."""
        rough = {n.link for n in tree_links if n.last.rough or n.doubling.rough(now)}
        before, self._doubled = self._doubled, rough & self.dials.keys()
        return [address + SECOND for address in sorted(before - self._doubled)]

    def second(self, now: float, neighbour: Neighbour) -> str | None:
        """The second connection to a neighbour, if it has one."""
        if neighbour.link in self.dials:
            return neighbour.link + SECOND if neighbour.link in self._doubled else None
        return neighbour.doubling.answering(now)

    def _awake(self, now: float) -> Iterator[str]:
        return (address for address in self.names if self._resting.get(address, now) <= now)

    def _move_probe(self, now: float, free: Iterator[str], lonely: bool) -> None:
        """End the probe when its time is up, and if another is due take the address that was tried longest ago."""
        if self._probed is None:
            self._probed = now if self.names else None
        elif now > self._probed + _TRIAL_S:
            self.probe, due = None, lonely or now > self._probed + _PROBE_S
            if due or self._probes < _QUICK_PROBES:
                oldest = min(free, key=lambda address: self._tried.get(address, -inf), default=None)
                self.probe = oldest if due or oldest not in self._tried else None
                self._probed, self._probes = now, self._probes + 1
