"""Arrays on the wire: int8 codes, under a Huffman code if there are many, or float32 where the step is 0."""

import zlib
from collections.abc import Iterator, Mapping
from math import prod

import numpy as np

from wasn_spp.protocol.average import Mean, quantise
from wasn_spp.protocol.messages import MAX_MESSAGE_BYTES, Packed, Rejected

FLOAT, _CODE = np.dtype("<f4"), np.dtype("i1")
_FEW_CODES = 256  # a Huffman table would take back most of what it saved
_RAW_DEFLATE = -9  # no header and the smallest window, which is quickest to set up; Huffman coding uses no window
_MEMORY_LEVEL = 5  # one Huffman table per 2,048 codes


def _short(number: float) -> float:
    """A small whole number takes one byte on the wire, and any other nine."""
    return int(number) if number < 128 and number % 1 == 0 else number


def pack(values: np.ndarray, weight: float, step: float) -> Packed:
    weight, step = _short(weight), _short(step)
    if not step:
        return Packed(weight, step, values.shape, values.astype(FLOAT).tobytes())
    data = quantise(values, step).tobytes()
    if len(data) > _FEW_CODES:
        deflate = zlib.compressobj(1, zlib.DEFLATED, _RAW_DEFLATE, _MEMORY_LEVEL, zlib.Z_HUFFMAN_ONLY)
        data = deflate.compress(data) + deflate.flush()
    return Packed(weight, step, values.shape, data)


def floats(data: bytes, count: int) -> np.ndarray:
    if len(data) != 4 * count:
        raise Rejected("malformed")
    values = np.frombuffer(data, FLOAT)
    if not np.isfinite(values).all():
        raise Rejected("non-finite")
    return values


def sizes(packed: Mapping[str, Packed]) -> list[int]:
    """How many values each array has. Raises Rejected if they would be too many."""
    if sum([prod(filter(None, item.shape)) for item in packed.values()]) > MAX_MESSAGE_BYTES:
        raise Rejected("oversized")
    return [prod(item.shape) for item in packed.values()]


def _inflate(data: bytes, count: int) -> bytes:
    try:
        return zlib.decompressobj(_RAW_DEFLATE).decompress(data, count + 1)
    except zlib.error:
        raise Rejected("malformed") from None


class Means(Mapping[str, Mean]):
    """A message's arrays. All are checked at once, raising Rejected, but only those that are read become floats."""

    def __init__(self, packed: Mapping[str, Packed]) -> None:
        self.packed = packed
        self._inflated: dict[str, bytes] = {}
        for (key, item), count in zip(packed.items(), sizes(packed), strict=True):
            if not item.step:
                floats(item.data, count)
                continue
            if count > _FEW_CODES:
                self._inflated[key] = _inflate(item.data, count)
            if len(self._inflated.get(key, item.data)) != count:
                raise Rejected("malformed")

    def __getitem__(self, key: str) -> Mean:
        if (mean := self.get(key)) is None:
            raise KeyError(key)
        return mean

    def get(self, key: str, default: Mean | None = None) -> Mean | None:  # type: ignore[override]
        if (item := self.packed.get(key)) is None:
            return default
        values = np.ndarray(item.shape, _CODE if item.step else FLOAT, self._inflated.get(key, item.data))
        return Mean(np.multiply(values, item.step, dtype=FLOAT) if item.step else values, float(item.weight))

    def __contains__(self, key: object) -> bool:
        return key in self.packed

    def __iter__(self) -> Iterator[str]:
        return iter(self.packed)

    def __len__(self) -> int:
        return len(self.packed)
