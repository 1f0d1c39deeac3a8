"""Whether a link is slow, and whether the fault lies with this device or with the other."""

from collections.abc import Collection

from wasn_spp.protocol.neighbour import Neighbour

_SLOW_S = 0.15  # a link is slow if it takes this much longer than others do
_LAGGING_S = 0.1  # the same for a device's best link. Less, since a round trip at first shows only half of a new delay


def judge(neighbours: Collection[Neighbour], tree_links: Collection[Neighbour]) -> tuple[float | None, bool]:
    """Marks the slow neighbours. Returns the best link's delay, and whether even that is slow beside other devices'."""
    delays = {neighbour: neighbour.delay_s for neighbour in neighbours if neighbour.delay_s is not None}
    if not delays:
        return None, False
    quickest_s, lagging = min(delays.values()), False
    for neighbour, delay_s in delays.items():
        neighbour.slow = delay_s > quickest_s + _SLOW_S
        lagging |= neighbour.last.quickest_s is not None and quickest_s > neighbour.last.quickest_s + _LAGGING_S
    # This device may be the slow one. Its idle links would take seconds to show that.
    suspicious_s = min((delays.get(neighbour, 0) for neighbour in tree_links), default=0) - _SLOW_S / 2
    for neighbour, delay_s in delays.items():
        if delay_s < suspicious_s and not lagging:
            neighbour.ask = neighbour.due = True
    return quickest_s, lagging
