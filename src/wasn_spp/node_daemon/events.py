"""What a driver gives to a node, and what it gets back."""

import secrets
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
from msgspec import Struct

from wasn_spp.node_daemon.published import Publication

MAX_CHANNELS = 32


@dataclass(frozen=True)
class Settings:
    """`live`: clocks are estimated, and audio is placed on the network's timeline by when it arrives.

    `realtime`: `now` is network time and audio is numbered on it, from 0; election and deadlines are as live.
    `fast`: audio is numbered likewise, nothing is ever late, and the tree follows from `graph`.
    """

    name: str
    rate: int = 16000
    method: str = "default"
    model: str = ""  # a hash of whatever else must be equal for evidence to mix: weights, the method's options
    mode: Literal["live", "realtime", "fast"] = "live"
    consensus: Literal["tree", "random"] = "tree"
    iterations: int | None = None  # of the random schedule: activations per block in the whole network
    rho: float = 0.5  # of the random schedule
    neighbours: Collection[str] | None = None  # live: radio range, as names; None for everyone
    pins: Mapping[str, str] = field(default_factory=dict)  # device -> talker's name; in a replay, everyone's
    graph: Mapping[str, Collection[str] | None] | None = None  # replay: every device -> its `neighbours`
    blocks: int | None = None  # replay: how many there are
    await_subscriber: bool = False  # fast: hold the network until this device has a subscriber
    loopback: bool = False  # all links stay on this machine, so a late message was never a lost one
    instance: int = field(default_factory=lambda: secrets.randbits(32))


class Audio(NamedTuple):
    """Samples at the analysis rate, in pieces of any length. Where `start` skips, samples are missing."""

    start: int  # the first sample's number: on the timeline in a replay, in the card's own count when live
    samples: np.ndarray  # (channels, count) float32
    arrived: float = 0.0  # live: the driver's clock when the last sample came


class AudioEnd(NamedTuple):
    """No more audio is coming, for now. The node keeps relaying."""


class Peers(NamedTuple):
    """All the devices that might be reached; replaces the last list. It may include this device."""

    addresses: Mapping[str, str]  # ZeroMQ endpoint -> the device's name, or "" if unknown


class Received(NamedTuple):
    link: str
    payload: bytes


class Condition(NamedTuple):
    """Something wrong that the driver knows of, shown in this device's health until cleared with an empty text."""

    topic: str
    text: str


class Usage(NamedTuple):
    cpu_s: float  # that the process has used so far


class Tick:
    """All waiting input has been handed over: do the work that is due. Follows every batch of other events."""


Event = Audio | AudioEnd | Peers | Received | Condition | Usage | Tick


class Notice(NamedTuple):
    level: int  # as in `logging`
    text: str


class Output(Struct, gc=False):
    messages: list[tuple[str, bytes | None]]  # (link, payload); an endpoint is dialled on first use, None hangs up
    publications: list[tuple[str, Publication]]  # (a subscriber's link, what it gets)
    notices: list[Notice]
    wake: float  # the next Tick is due then at the latest
