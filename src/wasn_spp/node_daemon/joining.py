"""From a node's settings to its side of the protocol."""

from functools import reduce

from wasn_spp.dsp.stft import BLOCK_S
from wasn_spp.errors import UserError
from wasn_spp.node_daemon.events import Settings
from wasn_spp.node_daemon.framing import FIRST_END_S
from wasn_spp.protocol.live_member import LiveMember
from wasn_spp.protocol.member import Member, PlannedMember
from wasn_spp.protocol.messages import MAX_DEVICES, Identity
from wasn_spp.protocol.plan import radio_graph
from wasn_spp.protocol.rounds import RandomRounds, Rounds
from wasn_spp.protocol.talkers import MAX_TALKERS, Table


def _profile(settings: Settings) -> str:
    """What must be equal on two devices for their evidence to mix, in words for a warning."""
    parts = [f"{settings.method} at {settings.rate} Hz"]
    if settings.model:
        parts.append(f"model {settings.model}")
    if settings.consensus == "random":
        parts.append(f"random consensus, iterations {settings.iterations or 'default'}, rho {settings.rho}")
    return ", ".join(parts)


def create_member(settings: Settings) -> Member:
    name, listed = settings.name, settings.neighbours
    lists = settings.graph or {name: listed}
    if (count := max(len(lists), len(listed or ()))) > MAX_DEVICES:
        raise UserError(f"a network may have at most {MAX_DEVICES} devices, not {count}")
    if len(settings.pins) > MAX_TALKERS:
        raise UserError(f"at most {MAX_TALKERS} talkers can be pinned, not {len(settings.pins)}")
    try:
        graph = radio_graph(lists)
    except ValueError as error:
        raise UserError(f"{error}: add to their `neighbours`") from None
    if settings.graph and any(names is not None for names in lists.values()):
        listed = graph[name]
    identity = Identity(name, _profile(settings), None if listed is None else tuple(sorted(listed)))

    pinned = (Table.pinned(talker, device) for device, talker in sorted(settings.pins.items()))
    table, random = reduce(Table.union, pinned, Table()), settings.consensus == "random"
    rounds = RandomRounds(table, name, settings.iterations, settings.rho) if random else Rounds(table)
    if settings.mode == "fast":
        return PlannedMember(identity, rounds, graph, meshed=random)
    member = LiveMember(settings.instance, identity, rounds, BLOCK_S, FIRST_END_S, settings.mode == "realtime")
    member.may_lose = not settings.loopback
    return member
