"""The member for real networks: it finds links, elects a tree, shares a clock and keeps deadlines."""

from collections.abc import Mapping
from math import floor, inf

from wasn_spp.protocol import slowness
from wasn_spp.protocol.dialling import Dialler
from wasn_spp.protocol.election import STALL_S, Election
from wasn_spp.protocol.member import Member
from wasn_spp.protocol.messages import MAX_DEVICES, Down, Exchange, Identity, Message, Rejected, Up
from wasn_spp.protocol.neighbour import Neighbour
from wasn_spp.protocol.plan import MAX_CHILDREN, MAX_LINKS
from wasn_spp.protocol.rounds import Rounds
from wasn_spp.protocol.talkers import Table

PATIENCE_S = 0.14  # a leaf's deadline after a block's end: room for one retransmission
STALE_S = 1.0  # a message that took longer is not used, nor a block that ended longer ago
_HOP_MARGIN_S = 0.015  # a parent's deadline is later than its child's by this and the link's delay
_MAX_DEADLINE_S = 0.45
_LEAP_S = 0.25  # a neighbour further ahead is on another timeline
_REVIEW_S = 0.25
_REROUTE_S = 0.5  # a connection that is silent for this long gives way to any other
_IDLE_S = 2.0  # between messages on a link outside the tree
_FORGET_S = 2.5 * _IDLE_S
_REST_S = 10.0  # before dialling a device that refused
_WARNING_S = 3 * _REST_S
_TABLE_WAIT_S = 2.0  # for the root to take in this node's talkers


class LiveMember(Member):
    """Block b ends at network time `b * block_s + first_end_s`. With `shared_clock`, `now` is network time."""

    def __init__(
        self, id: int, identity: Identity, rounds: Rounds, block_s: float, first_end_s: float, shared_clock: bool
    ) -> None:
        super().__init__(id, identity, rounds)
        self._block_s, self._first_end_s, self._shared_clock = block_s, first_end_s, shared_clock
        self.election, self.dialler = Election(id), Dialler(identity.name)
        self.own_delay_s = 0.0  # how long after a block's end this device has its audio
        self.may_lose = True  # its links may lose packets, so a stall is worth a second connection
        self._announced: tuple[object, ...] = ()
        self._need_s = 0.0
        self._quickest_s: float | None = None
        self._review_at = -inf
        self._foreign: Table | None = None  # talkers that the root has yet to take in
        self._holding_since = inf

    def block_end_s(self, block: float) -> float:
        return block * self._block_s + self._first_end_s

    def last_ended(self, time_s: float) -> int:
        return floor((time_s - self._first_end_s) / self._block_s + 1e-6)

    @property
    def _patience_s(self) -> float:
        return min(PATIENCE_S + self._need_s, _MAX_DEADLINE_S)

    def set_peers(self, addresses: Mapping[str, str]) -> None:
        listed = self.identity.in_range
        self.addresses = {a: name for a, name in addresses.items() if listed is None or name in ("", *listed)}
        self.dialler.set_peers(self.addresses)
        self._review_at = -inf

    def _take(self, link: str, message: Message) -> None:
        now = self.now
        self.election.tick(self.clock.time(now))
        sender = self.neighbours.get(message.sender) or self._meet(link, message)
        if sender is None:
            return
        if message.second:
            sender.doubling.note_second(now, link)
            link = sender.link
        elif self.may_lose and message.body and sender.inward.count:
            sender.doubling.note_first(now, now - message.sent_s - sender.inward.at(now))
        if message.serial <= sender.serial:
            if message.second or sender.doubling.answering(now):
                return
            raise Rejected("duplicate")
        if message.bye:
            if link == sender.link:
                self._forget(sender)
            return
        if link != sender.link:
            self._reroute(sender, link)
        sender.note(now, self.id, message)
        sender.due |= message.ask or not sender.knows_us
        if not sender.knows_us:
            return
        time_s = self.clock.time(now)
        if message.time_s > time_s + _LEAP_S and not self._shared_clock:
            time_s = self._leap(message.time_s)
        elif time_s - message.time_s > STALE_S:
            raise Rejected("stale")
        was_child = sender in self.rounds.children
        sender.last, sender.heard = message, now
        self.election.hear(time_s, sender, lasting=not message.probing and link != self.dialler.probe)
        sender.due |= message.position.rank > self.election.position.rank and sender.sent < now - _REVIEW_S
        if was_child != (message.parent == self.id):
            self._count_children()
        self._follow_election()
        if message.table:
            self._take_table(sender, message.table)
        if message.reports:
            self.spread(message.reports, sender)
        if message.body:
            self._take_timely(time_s, sender, message.body)

    def _meet(self, link: str, message: Message) -> Neighbour | None:
        identity = message.identity
        if message.second:
            return None
        if identity is None:
            self._greet(link, ask=True)
            raise Rejected("stranger")
        if message.sender == self.id or not self._admits(identity) or len(self.neighbours) >= MAX_DEVICES:
            self.dialler.rest(link, inf if message.sender == self.id else self.now + _REST_S)
            if message.ask:
                self._greet(link, bye=True)
            return None
        if message.bye:
            return None
        self.dialler.met(link, message.sender)
        if link == self.dialler.probe and message.position.rank != self.election.position.rank:
            self.dialler.prefer(link)
        blank = Message(message.sender, 0, 0.0, position=self.election.position)
        sender = self.neighbours[message.sender] = Neighbour(message.sender, identity.name, link, blank, due=True)
        return sender

    def _reroute(self, sender: Neighbour, link: str) -> None:
        """When two devices have dialled each other, both settle on the connection that the lower id made."""
        self.dialler.met(link, sender.id)
        ours, dials = self.id < sender.id, self.dialler.dials
        if (link in dials) == ours or (sender.link in dials) != ours or self.now - sender.seen > _REROUTE_S:
            sender.link, sender.due = link, True

    def _forget(self, neighbour: Neighbour) -> None:
        del self.neighbours[neighbour.id]
        if neighbour is self.election.parent:
            self.election.leave(self.clock.time(self.now))
        self._count_children()
        self._follow_election()

    def _leap(self, time_s: float) -> float:
        """Timelines merge into the one that is ahead, so that no subscriber's time runs backwards."""
        self.clock.set(self.now, time_s)
        self.leaps += 1
        self.election.leave(time_s)
        for neighbour in self.neighbours.values():
            neighbour.due = True
        return time_s

    def _count_children(self) -> None:
        since = self.now - STALL_S
        self.rounds.children = [n for n in self.neighbours.values() if n.last.parent == self.id and n.heard > since]
        delays = [n.last.need_s + (n.delay_s or 0) + _HOP_MARGIN_S for n in self.rounds.children if not n.slow]
        self._need_s = min(max([self.own_delay_s, 0.0, *delays]), _MAX_DEADLINE_S)

    def _follow_election(self) -> None:
        """Tell the neighbours of any change in this node's place, and ask for theirs if it has lost its parent."""
        parent, position = self.election.parent, self.election.position
        if (parent, position.rank, position.cost) == self._announced:
            return
        self._announced = parent, position.rank, position.cost
        orphaned = self.rounds.parent is not None and parent is None
        for neighbour in self.neighbours.values():
            neighbour.due = True
            neighbour.ask |= orphaned
        if parent is not self.rounds.parent:
            self.rounds.parent, self._holding_since = parent, inf
            self._steer()

    def _steer(self) -> None:
        if self._shared_clock:
            return
        time_s = self.clock.time(self.now)
        if not self.election.parent:
            self.clock.set(self.now, time_s)
        elif (theirs := self.election.parent.network_clock(self.now)) and abs(theirs[0] - time_s) < STALE_S:
            self.clock.steer(self.now, *theirs)

    def _take_table(self, sender: Neighbour, table: Table) -> None:
        """Only the root merges tables. A node keeps its own, and offers it, until its parent's has all of it."""
        rounds = self.rounds
        if sender is rounds.parent:
            if table.union(rounds.table) is table or self.now > self._holding_since + _TABLE_WAIT_S:
                rounds.set_table(table)
                self._holding_since = inf
            else:
                self._foreign, self._holding_since = rounds.table, min(self._holding_since, self.now)
        elif sender in rounds.children:
            if rounds.parent:
                self._foreign = table
            else:
                rounds.set_table(rounds.table.union(table))
        elif self._is_upstream(sender) and table.union(rounds.table) is table:
            rounds.set_table(table)

    def _is_upstream(self, sender: Neighbour) -> bool:
        """Whether its results count. Those of a former parent do, so that a move within the tree loses no block."""
        return bool(self.rounds.parent) and sender.last.position.rank == self.election.position.rank

    def _take_timely(self, time_s: float, sender: Neighbour, body: Up | Down | Exchange) -> None:
        age_s = time_s - self.block_end_s(body.block)
        if abs(age_s) > STALE_S:
            raise Rejected("stale")
        if isinstance(body, Up) and age_s < self._patience_s:
            sender.misses = 0
        if isinstance(body, Down) and not self._is_upstream(sender):
            raise Rejected("late")
        self._take_body(sender, body)

    def send(self, neighbour: Neighbour, body: Up | Down | Exchange | None = None) -> None:
        self._post(neighbour.link, message := self._compose(neighbour, body))
        if second := self.dialler.second(self.now, neighbour):
            message.second = True
            self._post(second, message)

    def _compose(self, neighbour: Neighbour, body: Up | Down | Exchange | None) -> Message:
        message, parent = super()._compose(neighbour, body), self.election.parent
        message.time_s, message.skew = self.clock.time(self.now), self.clock.skew
        message.position, message.parent = self.election.position, parent.id if parent else None
        message.need_s, message.quickest_s = self._need_s, self._quickest_s
        message.spare, message.probing = len(self.rounds.children) < MAX_CHILDREN, neighbour.link == self.dialler.probe
        message.crowded, message.rough = len(self.neighbours) > MAX_LINKS, neighbour.doubling.rough(self.now)
        if neighbour is parent and self._foreign:
            message.table, self._foreign = self._foreign, None
        neighbour.sent_pulse = message.position.pulse
        return message

    def tick(self, now: float) -> float:
        self.now = now
        rounds, election, time_s = self.rounds, self.election, self.clock.time(now)
        election.tick(time_s)
        if now >= self._review_at:
            self._review()
        self._follow_election()
        try:
            if rounds.waiting is not None:
                rounds.advance(self.last_ended(time_s - self._patience_s), self.send)
            if rounds.exchanging < inf:
                rounds.exchange(self.last_ended(time_s - _MAX_DEADLINE_S), self.send)
        except Rejected as rejected:
            self.dropped[str(rejected)] += 1
            return now
        for child in rounds.children:
            child.due |= election.position.pulse > child.sent_pulse + 1
        for neighbour in self.neighbours.values():
            if neighbour.due:
                self.send(neighbour)
        wake_s = min(election.stalls_s, self.block_end_s(rounds.exchanging) + _MAX_DEADLINE_S)
        if rounds.waiting is not None:
            wake_s = min(wake_s, self.block_end_s(rounds.waiting) + self._patience_s)
        # While blocks flow, a review waits for the next of them and costs no wake-up of its own.
        return min(self.clock.local(wake_s + 1e-6), self._review_at + self._block_s)

    def _review(self) -> None:
        """The upkeep that need not follow each message."""
        now, parent = self.now, self.election.parent
        self._review_at = now + _REVIEW_S
        for neighbour in [n for n in self.neighbours.values() if now - n.seen > _FORGET_S]:
            self._forget(neighbour)
        self._quickest_s, lagging = slowness.judge(self.neighbours.values(), self.tree_links)
        self.election.slow = lagging or self.overloaded
        self._count_children()
        self._steer()
        self.election.review(self.clock.time(now), self.neighbours.values())
        if self.dialler.due(now, self.neighbours.values()):
            self._redial()
        for neighbour in self.neighbours.values():
            neighbour.due |= now - neighbour.sent > (_REVIEW_S if neighbour is parent else _IDLE_S - _REVIEW_S)
        self.rounds.mesh = {
            id: n
            for id, n in self.neighbours.items()
            if n.last.position.rank == self.election.position.rank
            and not n.last.probing
            and n.link != self.dialler.probe
        }
        self.warnings = {text: when for text, when in self.warnings.items() if now - when < _WARNING_S}

    def _redial(self) -> None:
        routes = {neighbour.link: neighbour for neighbour in self.neighbours.values()}
        closing, opening = self.dialler.update(self.now, self.neighbours, {n.link for n in self.tree_links})
        for address in closing:
            self._greet(address, bye=True)
            if address in routes:
                self._forget(routes[address])
            self.outbox.append((address, None))
        for address in opening:
            self._greet(address, ask=True)
        self.outbox += [(link, None) for link in self.dialler.redouble(self.now, self.tree_links)]
