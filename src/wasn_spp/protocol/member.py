"""One node's side of the protocol: what every member does with a message, and the member of a fast replay."""

from collections import Counter
from collections.abc import Mapping
from math import inf

from wasn_spp.protocol import plan
from wasn_spp.protocol.clock import NetworkClock
from wasn_spp.protocol.messages import (
    MAX_DEVICES,
    Down,
    Exchange,
    Identity,
    Message,
    Rejected,
    Up,
    decode,
    encode,
)
from wasn_spp.protocol.neighbour import Neighbour
from wasn_spp.protocol.rounds import Rounds

_MAX_WARNINGS = 8


class Member:
    """Give it `receive` for each message, then `tick`; take `outbox`, `reports` and `rounds.results` from it."""

    def __init__(self, id: int, identity: Identity, rounds: Rounds) -> None:
        self.id, self.identity, self.rounds = id, identity, rounds
        self.clock = NetworkClock()
        self.neighbours: dict[int, Neighbour] = {}
        self.addresses: Mapping[str, str] = {}
        self.outbox: list[tuple[str, bytes | None]] = []
        self.reports: list[bytes] = []  # other devices' health
        self.subscribed = False  # this device has a subscriber to health
        self.deciding = False  # this device has any subscriber
        self.warnings: dict[str, float] = {}  # and when each was last true
        self.dropped: Counter[str] = Counter()
        self.sent_bytes = self.sent_messages = 0
        self.leaps = 0  # of network time, onto another timeline
        self.overloaded = False  # this device cannot keep up
        self.now = 0.0
        self._serial = 0

    @property
    def ready(self) -> bool:
        """Whether blocks may be offered."""
        return True

    def set_peers(self, addresses: Mapping[str, str]) -> None:
        raise NotImplementedError

    def tick(self, now: float) -> float:
        """Do what is due, and return when to come back."""
        raise NotImplementedError

    def _take(self, link: str, message: Message) -> None:
        raise NotImplementedError

    def receive(self, now: float, link: str, payload: bytes) -> None:
        self.now = now
        try:
            self._take(link, decode(payload))
        except Rejected as rejected:
            self.dropped[str(rejected)] += 1
            if str(rejected) == "version":
                self.warn("a device speaks another version of the protocol: install the same version on all")

    def warn(self, text: str) -> None:
        if text in self.warnings or len(self.warnings) < _MAX_WARNINGS:
            self.warnings[text] = self.now

    def warn_of_twin(self, name: str) -> None:
        self.warn(f"two devices are named {name}: give one of them another --name")

    def _admits(self, other: Identity) -> bool:
        mine = self.identity
        if other.profile != mine.profile:
            self.warn(f"{other.name} runs {other.profile} and {mine.name} runs {mine.profile}, so they do not mix")
            return False
        if other.name == mine.name:
            self.warn_of_twin(mine.name)
        return plan.in_range(mine.name, mine.in_range, other.name, other.in_range) or other.name == mine.name

    def _take_body(self, sender: Neighbour, body: Up | Down | Exchange) -> None:
        if isinstance(body, Up):
            self.rounds.take_up(sender, body)
        elif isinstance(body, Down):
            self.rounds.take_down(body, self.send)
        else:
            self.rounds.take_exchange(sender, body)

    @property
    def tree_links(self) -> list[Neighbour]:
        parent = self.rounds.parent
        return [parent, *self.rounds.children] if parent else list(self.rounds.children)

    def watched(self, beside: Neighbour | None = None) -> bool:
        """Whether anyone wants health reports, other than through the link to `beside`."""
        for other in self.tree_links:
            if other.last.watching and other is not beside:
                return True
        return self.subscribed

    def spread(self, reports: tuple[bytes, ...], source: Neighbour | None = None) -> None:
        """Pass health reports along the tree, towards subscribers only. They ride on the next messages."""
        if self.subscribed:
            self.reports += reports
        for other in self.tree_links:
            if other is not source and other.last.watching:
                other.reports = [*other.reports, *reports][-MAX_DEVICES:]

    def send(self, neighbour: Neighbour, body: Up | Down | Exchange | None = None) -> None:
        self._post(neighbour.link, self._compose(neighbour, body))

    def _compose(self, neighbour: Neighbour, body: Up | Down | Exchange | None) -> Message:
        rounds = self.rounds
        message = Message(
            self.id, 0, self.now, neighbour.id, neighbour.lag_s, rounds.digest, rounds.reported, body=body
        )
        message.watching = self.watched(neighbour)
        if neighbour is rounds.parent:
            message.deciding = self.deciding or any(child.last.deciding for child in rounds.children)
        if not neighbour.knows_us:
            message.identity = self.identity
        if neighbour.last.digest != rounds.digest and neighbour in rounds.children:
            message.table = rounds.table
        if neighbour.reports:
            message.reports, neighbour.reports = tuple(neighbour.reports), []
        message.ask = neighbour.ask
        neighbour.sent, neighbour.due, neighbour.ask = self.now, False, False
        return message

    def _post(self, link: str, message: Message) -> bytes:
        if not message.second:
            message.serial = self._serial = self._serial + 1
        payload = encode(message)
        self.outbox.append((link, payload))
        self.sent_messages += 1
        self.sent_bytes += len(payload) - sum(map(len, message.reports))
        return payload

    def _greet(self, link: str, ask: bool = False, bye: bool = False) -> None:
        """To a link whose far end is not a neighbour."""
        self._post(link, Message(self.id, 0, self.now, identity=self.identity, ask=ask, bye=bye))

    def leave(self) -> None:
        for neighbour in self.neighbours.values():
            self._greet(neighbour.link, bye=True)


class PlannedMember(Member):
    """For links that lose nothing: a fixed tree, no clock and no deadlines."""

    def __init__(self, identity: Identity, rounds: Rounds, graph: plan.Graph, meshed: bool) -> None:
        name = identity.name
        super().__init__(sorted(graph).index(name), identity, rounds)
        parents = plan.parents(graph)
        self._parent = parents[name]
        self._children = {child for child, parent in parents.items() if parent == name}
        self._planned = self._children | ({self._parent} if self._parent else set())
        if meshed:
            self._planned |= plan.mesh(graph, name)

    @property
    def ready(self) -> bool:
        return len(self.neighbours) == len(self._planned)

    def set_peers(self, addresses: Mapping[str, str]) -> None:
        for address, name in addresses.items():
            if name in self._planned and name > self.identity.name and address not in self.addresses:
                self._greet(address, ask=True)
        self.addresses = addresses

    def _take(self, link: str, message: Message) -> None:
        sender = self.neighbours.get(message.sender)
        if sender is None:
            if not (message.identity and message.identity.name in self._planned and self._admits(message.identity)):
                raise Rejected("stranger")
            sender = self.neighbours[message.sender] = Neighbour(message.sender, message.identity.name, link, message)
            self.rounds.mesh = self.neighbours
            if sender.name == self._parent:
                self.rounds.parent = sender
            elif sender.name in self._children:
                self.rounds.children = [*self.rounds.children, sender]
        if message.serial <= sender.serial:
            raise Rejected("duplicate")
        sender.note(self.now, self.id, message)
        sender.last = message
        if message.ask:
            self.send(sender)
        if message.table and sender is self.rounds.parent:
            self.rounds.set_table(message.table)
        if message.reports:
            self.spread(message.reports, sender)
        if message.body:
            self._take_body(sender, message.body)

    def _post(self, link: str, message: Message) -> bytes:
        payload = super()._post(link, message)
        decode(payload)  # raises here what the receiver would drop, and then wait for without end
        return payload

    def tick(self, now: float) -> float:
        """Raises Rejected if this node's own message is past a limit."""
        self.now = now
        self.rounds.advance(-1, self.send)
        self.rounds.exchange(-1, self.send)
        return inf
