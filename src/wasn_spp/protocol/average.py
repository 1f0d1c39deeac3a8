"""The one primitive that methods build on: a weighted mean over the network, for each key."""

from math import inf
from typing import NamedTuple

import numpy as np


class Contribution(NamedTuple):
    """One device's share of one mean. All devices give a key the same shape and step."""

    values: np.ndarray  # float32
    weight: float  # above zero; a device with nothing to say leaves the key out
    step: float = 0.0  # travels as `quantise(values, step)`, or as float32 when 0

    @property
    def sound(self) -> bool:
        return 0 < self.weight < inf and np.add.reduce(np.abs(self.values), None) < inf


class Mean(NamedTuple):
    values: np.ndarray  # float32; not to be written to
    weight: float  # the total over the devices that contributed


def quantise(values: np.ndarray, step: float) -> np.ndarray:
    """The int8 codes that stand for `codes * step`."""
    return np.minimum(np.maximum(np.rint(values if step == 1 else values / step), -127), 127).astype("i1")
