"""The one message that devices exchange. It always tells of the sender's state, and may carry a block's data."""

from typing import Annotated

from msgspec import DecodeError, Meta, Struct, msgpack

from wasn_spp.protocol.talkers import Count, Name, Proposal, Table

MARK = b"\xc1"  # starts no MessagePack value, so it tells a device's message from a subscriber's
VERSION = b"\x01"
MAX_DEVICES = 256
MAX_KEYS = 512
MAX_MESSAGE_BYTES = 1 << 20
ON_DEMAND = "?"  # a key that starts with this goes down only towards devices that have a subscriber
MAX_SKEW = 1e-3  # ten times what a cheap crystal is off by

Seconds = Annotated[float, Meta(ge=-1e10, le=1e10)]
Span = Annotated[float, Meta(ge=0, le=1e10)]
Integer = Annotated[int, Meta(gt=-(1 << 53), lt=1 << 53)]
Key = Annotated[str, Meta(max_length=600)]  # room for two devices' names


class Rejected(Exception):
    """A message that must not be used. Its one argument is the reason under which it is counted."""


class Packed(Struct, frozen=True, array_like=True):
    """A mean and its total weight; see coding.py."""

    weight: Annotated[float, Meta(gt=0, le=1e100)]
    step: Annotated[float, Meta(ge=0, le=1e30)]
    shape: Annotated[tuple[Annotated[int, Meta(ge=0, le=MAX_MESSAGE_BYTES)], ...], Meta(max_length=4)]
    data: bytes


class Sweep(Struct, frozen=True, array_like=True):
    block: Count
    means: Annotated[dict[Key, Packed], Meta(max_length=MAX_KEYS)]
    devices: Annotated[int, Meta(ge=1, le=MAX_DEVICES)]
    complete: bool


class Up(Sweep, frozen=True, tag=0):
    """A subtree's means, for its parent."""

    proposal: Proposal | None = None


class Down(Sweep, frozen=True, tag=1):
    """The network's means."""


class Exchange(Struct, frozen=True, array_like=True, tag=2):
    """PDMM's auxiliary variable for one directed edge, under the random schedule."""

    block: Count
    iteration: Count
    z: bytes


class Identity(Struct, frozen=True, array_like=True):
    name: Name
    profile: Name  # devices mix evidence only if this is equal
    in_range: Annotated[tuple[Name, ...], Meta(max_length=MAX_DEVICES)] | None = None


class Position(Struct, frozen=True, array_like=True):
    """A place in a tree; see election.py."""

    rank: tuple[Integer, Count] = (0, 0)  # when the tree was founded, and its root; the lowest wins
    pulse: Integer = 0  # the root's time when it was last heard of
    cost: Annotated[int, Meta(ge=0, le=1 << 16)] = 0  # hops from the root; a slow device counts as several


class Message(Struct, array_like=True, gc=False):
    sender: Count
    serial: Count
    sent_s: Seconds  # on the sender's own clock
    receiver: Count | None = None  # a device that has restarted gets messages meant for its former self
    lag_s: Seconds = 0.0  # arrival minus `sent_s` of that receiver's last message
    digest: Count = 0  # of the sender's table
    reported: Integer = -1  # the last block that the sender has sent up
    watching: bool = False  # someone on the sender's side of this link wants health reports
    deciding: bool = False  # someone in the sender's subtree wants the ON_DEMAND keys
    identity: Identity | None = None  # until the receiver shows that it knows the sender
    body: Up | Down | Exchange | None = None
    table: Table | None = None
    reports: Annotated[tuple[bytes, ...], Meta(max_length=MAX_DEVICES)] = ()
    ask: bool = False  # answer at once
    bye: bool = False
    time_s: Seconds = 0.0  # network time at `sent_s`
    skew: Annotated[float, Meta(ge=-MAX_SKEW, le=MAX_SKEW)] = 0.0  # its rate against the sender's clock, less one
    position: Position = Position()
    parent: Count | None = None
    need_s: Span = 0.0  # how much later than a leaf the sender's subtree can report
    quickest_s: Span | None = None  # the delay of the sender's best link
    spare: bool = False  # the sender would take another child
    probing: bool = False  # the sender will soon hang up, unless this link joins two trees
    crowded: bool = False  # the sender has more links than it wants
    rough: bool = False  # the sender sees this link lose packets
    second: bool = False  # this is the copy on the link's second connection


_encode = msgpack.Encoder().encode
_decode = msgpack.Decoder(Message).decode


def encode(message: Message) -> bytes:
    return MARK + VERSION + _encode(message)


def decode(payload: bytes) -> Message:
    if len(payload) > MAX_MESSAGE_BYTES:
        raise Rejected("oversized")
    if len(payload) < 3 or payload[:1] != MARK:
        raise Rejected("malformed")
    if payload[1:2] != VERSION:
        raise Rejected("version")
    try:
        return _decode(payload[2:])
    except (DecodeError, UnicodeDecodeError, RecursionError):
        raise Rejected("malformed") from None
