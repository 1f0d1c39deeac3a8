"""PDMM for a weighted mean, with one auxiliary variable z per directed edge, and its two schedules.

x_i = (w_i e_i + sum_j z_ij) / (w_i + sum_j rho_ij)        z_ji = 2 rho_ij x_i - z_ij
"""

import zlib
from collections.abc import Mapping, Sequence
from itertools import accumulate
from math import prod

import numpy as np

from wasn_spp.protocol.average import Contribution, Mean
from wasn_spp.protocol.coding import FLOAT, Means, floats, pack
from wasn_spp.protocol.messages import Down, Exchange, Packed

ITERATIONS_PER_DEVICE = 30  # the error falls by a steady factor for each activation per device


def update(
    weight: float | np.ndarray, values: np.ndarray, incoming: np.ndarray, rho: float | np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """One node's activation: its estimate x, and the z for each neighbour.

    `incoming` is (neighbours, size), and `rho` a number or (neighbours, 1).
    """
    x = (weight * values + incoming.sum(0)) / (weight + np.broadcast_to(rho, (len(incoming), 1)).sum())
    return x, 2 * rho * x - incoming


def sweep_up(own: Mapping[str, Contribution], children: Sequence[Means]) -> dict[str, Packed]:
    """The tree schedule. With each edge's rho the weight below it, the z sent up is the subtree's weighted sum.

    It travels as (mean, weight), which stays right when weights change or are zero. The root's result is the
    network's mean, and the downward pass only hands it on.
    """
    packed = {}
    for key in sorted(set(own).union(*[child.packed for child in children])):
        share, sources = own.get(key), [child for child in children if key in child.packed]
        if share is None and len(sources) == 1:
            packed[key] = sources[0].packed[key]
            continue
        parts: list[Contribution | Mean] = [source[key] for source in sources]
        if share:
            parts.insert(0, share)
        values, weight = _mean(parts) if len(parts) > 1 else parts[0][:2]
        packed[key] = pack(values, float(weight), float(share.step) if share else sources[0].packed[key].step)
    return packed


def _mean(parts: Sequence[Contribution | Mean]) -> tuple[np.ndarray, float]:
    """Of those that are shaped like the first."""
    shape = parts[0].values.shape
    arrays, weights = zip(
        *[(part.values.ravel(), part.weight) for part in parts if part.values.shape == shape], strict=True
    )
    total = sum(weights)
    return (np.array([weight / total for weight in weights], FLOAT) @ np.array(arrays)).reshape(shape), total


def sweep_totals(own: Mapping[str, Contribution], children: Sequence[Mapping[str, Packed]]) -> dict[str, Packed]:
    """Under the random schedule the tree carries no values: only each key's shape and total weight."""
    totals = {key: Packed(float(share.weight), 0.0, share.values.shape, b"") for key, share in own.items()}
    for child in children:
        for key, packed in child.items():
            known = totals.get(key)
            totals[key] = Packed(known.weight + packed.weight, 0.0, known.shape, b"") if known else packed
    return dict(sorted(totals.items()))


def activations(name: str, block: int, devices: int, iterations: int) -> np.ndarray:
    """The iterations at which a device wakes: one device each on average. Its neighbours can work them out too."""
    draws = np.random.default_rng([zlib.crc32(name.encode()), block]).random(iterations)
    return np.flatnonzero(draws < 1 / devices)


class RandomRound:
    """One node's part in the random schedule for one block, on all keys side by side.

    A node wakes once it has what its neighbours sent at earlier iterations, so the outcome does not depend on timing.
    """

    def __init__(
        self,
        name: str,
        neighbours: Mapping[int, str],
        own: Mapping[str, Contribution],
        totals: Down,
        iterations: int | None,
        rho: float,
    ) -> None:
        self.totals, self._rho, self._ids = totals, rho, sorted(neighbours)
        edges = [0, *accumulate(prod(packed.shape) for packed in totals.means.values())]
        self._spans = {key: slice(*edges[index : index + 2]) for index, key in enumerate(totals.means)}
        self._weights, self._values = np.zeros((2, edges[-1]), "f4")
        for key, packed in totals.means.items():
            if key in own and own[key].values.shape == packed.shape:
                self._values[self._spans[key]] = own[key].values.ravel()
                # Weights of mean one, so that one rho suits every key.
                self._weights[self._spans[key]] = min(own[key].weight / packed.weight, 1) * totals.devices
        self._z = np.zeros((len(self._ids), edges[-1]), "f4")
        self._held = [-1] * len(self._ids)  # the iteration that each row of z is from
        self.iterations = iterations or ITERATIONS_PER_DEVICE * totals.devices
        draw = (totals.block, totals.devices, self.iterations)
        self._theirs = [activations(neighbours[id], *draw) for id in self._ids]
        self._mine = [*activations(name, *draw).tolist(), self.iterations]  # the last one only reads off x
        self._turn = 0 if self._ids and edges[-1] else len(self._mine)

    @property
    def finished(self) -> bool:
        return self._turn == len(self._mine)

    def advance(self, inbox: dict[tuple[int, int], bytes]) -> list[tuple[int, Exchange]]:
        """Take every turn whose z is in `inbox`, by (sender, iteration); returns what to send. May raise Rejected."""
        sends: list[tuple[int, Exchange]] = []
        while not self.finished:
            now = self._mine[self._turn]
            for row, (id, theirs) in enumerate(zip(self._ids, self._theirs, strict=True)):
                earlier = theirs.searchsorted(now)
                if earlier and (latest := int(theirs[earlier - 1])) != self._held[row]:
                    if (id, latest) not in inbox:
                        return sends
                    self._z[row], self._held[row] = floats(inbox.pop((id, latest)), len(self._values)), latest
            self._turn += 1
            if not self.finished:
                outgoing = update(self._weights, self._values, self._z, self._rho)[1].astype(FLOAT)
                for id, theirs, z in zip(self._ids, self._theirs, outgoing, strict=True):
                    following = self._mine[self._turn]
                    # A z that the next one replaces before the neighbour wakes need not travel.
                    if following == self.iterations or np.diff(theirs.searchsorted([now, following], "right"))[0]:
                        sends.append((id, Exchange(self.totals.block, now, z.tobytes())))
        return sends

    def means(self) -> dict[str, Mean]:
        """This node's estimate, from what has arrived."""
        x = update(self._weights, self._values, self._z, self._rho)[0] if self._ids else self._values
        x = np.nan_to_num(x).astype("f4")
        x.flags.writeable = False
        return {key: Mean(x[self._spans[key]].reshape(p.shape), p.weight) for key, p in self.totals.means.items()}
