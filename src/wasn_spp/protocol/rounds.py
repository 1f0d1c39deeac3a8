"""One round of averaging per block: up the tree, then down. The root writes the table of talkers in between."""

import zlib
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from math import inf

from msgspec import Struct, msgpack

from wasn_spp.protocol.average import Contribution, Mean
from wasn_spp.protocol.coding import Means, sizes
from wasn_spp.protocol.messages import MAX_DEVICES, ON_DEMAND, Down, Exchange, Rejected, Sweep, Up
from wasn_spp.protocol.neighbour import Neighbour
from wasn_spp.protocol.pdmm import RandomRound, sweep_totals, sweep_up
from wasn_spp.protocol.talkers import Proposal, Table, best

_MAX_MISSES = 4  # then a child is not waited for until it is on time again
_MAX_EXCHANGES = 4096  # per block, held for a round that has not reached them
_SHORT_BLOCKS = 24  # for this long after the network shrinks, the missing devices may well be alive
_MINORITY_BLOCKS = 80  # for this long a small splinter leaves the table alone, so that labels outlast a bad link

Send = Callable[[Neighbour, Up | Down | Exchange], None]


class Share(Struct):
    contributions: Mapping[str, Contribution]
    proposal: Proposal | None = None
    complete: bool = True  # False if this device's audio did not come in time


class Result(Struct):
    block: int
    means: Mapping[str, Mean]
    table: Table
    devices: int
    complete: bool


class Rounds:
    """The tree schedule. `parent` and `children` may change between any two calls."""

    _relays_all = False

    def __init__(self, table: Table) -> None:
        self.set_table(table)
        self.parent: Neighbour | None = None
        self.children: Sequence[Neighbour] = ()
        self.mesh: Mapping[int, Neighbour] = {}  # the links that the random schedule uses
        self.reported = self._decided = -1
        self.results: deque[Result] = deque()  # in order of block
        self._shares: deque[tuple[int, Share]] = deque()
        self._ups: dict[int, dict[int, tuple[Up, Means]]] = {}
        self._peak, self._peak_block = 1, 0  # the most devices lately, and when

    def set_table(self, table: Table) -> None:
        self.table, self.digest = table, zlib.crc32(msgpack.encode(table))

    def offer(self, block: int, share: Share) -> None:
        """Whatever is not finite is left out, so that one device's fault poisons no mean."""
        sound = {key: part for key, part in share.contributions.items() if part.sound}
        self._shares.append((block, Share(sound, share.proposal, share.complete)))

    @property
    def waiting(self) -> int | None:
        """The block whose deadline comes next."""
        return self._shares[0][0] if self._shares else None

    def take_up(self, child: Neighbour, up: Up) -> None:
        if up.block <= self.reported:
            raise Rejected("late")
        if child.id in self._ups.get(up.block, ()):
            raise Rejected("duplicate")
        entry = up, self._read(up)
        self._ups.setdefault(up.block, {})[child.id] = entry

    def take_down(self, down: Down, send: Send) -> None:
        if down.block <= self._decided:
            raise Rejected("late")
        means = self._read(down)
        self._decided = down.block
        if self.children:
            needed = {key: packed for key, packed in down.means.items() if not key.startswith(ON_DEMAND)}
            brief = Down(down.block, needed, down.devices, down.complete)
            for child in self.children:
                send(child, down if child.last.deciding or self._relays_all else brief)
        self._count(down.block, down.devices)
        self._deliver(down, means)

    def take_exchange(self, neighbour: Neighbour, exchange: Exchange) -> None:
        raise Rejected("malformed")

    def advance(self, overdue: int, send: Send) -> None:
        """Report each block for which the children have reported, or that is at most `overdue`."""
        while self._shares:
            block, share = self._shares[0]
            missing = [c for c in self.children if c.last.reported < block and c.misses < _MAX_MISSES and not c.slow]
            if missing and block > overdue:
                return
            for child in missing:
                child.misses += 1
            self._shares.popleft()
            self._report(block, share, send)

    def _report(self, block: int, share: Share, send: Send) -> None:
        arrived = self._ups.pop(block, {})
        if self._ups:
            self._ups = {later: ups for later, ups in self._ups.items() if later > block}
        self.reported = block
        devices, proposal, entries = 1, share.proposal, [arrived[id] for id in sorted(arrived)]
        complete = share.complete
        for child in self.children:
            complete &= child.id in arrived
        for up, _ in entries:
            devices, complete = min(devices + up.devices, MAX_DEVICES), complete and up.complete
            if up.proposal:
                proposal = best([proposal, up.proposal])
        means = self._combine(block, share.contributions, entries)
        if self.parent:
            send(self.parent, Up(block, means, devices, complete, proposal))
        elif block > self._decided:
            self._count(block, devices)
            if 2 * devices >= self._peak and (table := self.table.apply(proposal)) is not self.table:
                self.set_table(table)
            complete = complete and (devices == self._peak or block > self._peak_block + _SHORT_BLOCKS)
            self.take_down(Down(block, means, devices, complete), send)

    def _count(self, block: int, devices: int) -> None:
        if devices >= self._peak or block > self._peak_block + _MINORITY_BLOCKS:
            self._peak, self._peak_block = devices, block

    def _read(self, sweep: Sweep) -> Means:
        return Means(sweep.means)

    def _combine(self, block: int, own: Mapping[str, Contribution], entries: Sequence[tuple[Up, Means]]) -> dict:
        return sweep_up(own, [means for _, means in entries])

    def _deliver(self, down: Down, means: Means) -> None:
        self.results.append(Result(down.block, means, self.table, down.devices, down.complete))

    def exchange(self, overdue: float, send: Send) -> None:
        """The tree schedule has nothing to do after its downward pass."""

    @property
    def exchanging(self) -> float:
        """The oldest block that `exchange` is still working on."""
        return inf


class RandomRounds(Rounds):
    """The random schedule: the tree tells of the keys, their total weights and the table; PDMM finds the values."""

    _relays_all = True  # every node takes part in every key

    def __init__(self, table: Table, name: str, iterations: int | None, rho: float) -> None:
        super().__init__(table)
        self._name, self._iterations, self._rho = name, iterations, rho
        self._own: dict[int, Mapping[str, Contribution]] = {}
        self._running: deque[tuple[RandomRound, Table]] = deque()
        self._inboxes: dict[int, dict[tuple[int, int], bytes]] = {}
        self._finished = -1

    def _read(self, sweep: Sweep) -> Means:
        sizes(sweep.means)
        return Means({})

    def _combine(self, block: int, own: Mapping[str, Contribution], entries: Sequence[tuple[Up, Means]]) -> dict:
        self._own = {earlier: kept for earlier, kept in self._own.items() if earlier > block - _SHORT_BLOCKS}
        self._own[block] = own
        return sweep_totals(own, [up.means for up, _ in entries])

    def _deliver(self, down: Down, means: Means) -> None:
        names = {id: neighbour.name for id, neighbour in self.mesh.items()}
        own = self._own.pop(down.block, {})
        self._running.append((RandomRound(self._name, names, own, down, self._iterations, self._rho), self.table))

    def take_exchange(self, neighbour: Neighbour, exchange: Exchange) -> None:
        if exchange.block <= self._finished:
            raise Rejected("late")
        inbox = self._inboxes.setdefault(exchange.block, {})
        if len(inbox) >= _MAX_EXCHANGES:
            raise Rejected("oversized")
        inbox[neighbour.id, exchange.iteration] = exchange.z

    def exchange(self, overdue: float, send: Send) -> None:
        """Take the turns that can be taken, and finish blocks up to `overdue` with what has arrived."""
        for running, _ in self._running:
            for id, exchange in running.advance(self._inboxes.get(running.totals.block, {})):
                if id in self.mesh:
                    send(self.mesh[id], exchange)
        while self._running and (self._running[0][0].finished or self.exchanging <= overdue):
            running, table = self._running.popleft()
            totals = running.totals
            complete = totals.complete and running.finished
            self.results.append(Result(totals.block, running.means(), table, totals.devices, complete))
            self._finished = totals.block
            self._inboxes = {block: inbox for block, inbox in self._inboxes.items() if block > totals.block}

    @property
    def exchanging(self) -> float:
        return self._running[0][0].totals.block if self._running else inf
