"""For each network: how stored examples become batches, and the loss."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, huber_loss

from wasn_spp.dsp.networks import ABSENT_DB, BINS
from wasn_spp.errors import UserError

Arrays = dict[str, np.ndarray]


def _weighted(losses: Tensor, weights: Tensor) -> Tensor:
    return (losses * weights).sum() / (weights.expand_as(losses).sum() + 1)


class Lesson(ABC):
    prefix: str
    lanes: int  # sequences that are followed side by side
    rows: int  # of a batch, for each lane
    blocks: int  # per step; the state is carried on to the next step, and the gradient is not

    def __init__(self, files: Iterable[Path]) -> None:
        groups: dict[tuple[Path, str], Arrays] = defaultdict(dict)
        for file in files:
            with np.load(file) as stored:
                for key in filter(lambda key: key.startswith(self.prefix), stored):
                    group, name = key.split("/")
                    groups[file, group][name] = stored[key]
        self._examples = [example for example in groups.values() if self._length(example) >= self.blocks]
        if not self._examples:
            raise UserError("the scenes hold too little speech to train on. Ask for more with --scenes.")
        self.batch = self.lanes * self.rows

    def batches(self, rng: np.random.Generator) -> Iterator[tuple[dict[str, Tensor], np.ndarray]]:
        """For ever: arrays of (batch, blocks, ...), and which rows begin a sequence."""
        lanes = [self._lane(rng) for _ in range(self.lanes)]
        while True:
            pieces, begins = zip(*map(next, lanes), strict=True)
            batch = {name: torch.from_numpy(np.concatenate([piece[name] for piece in pieces])) for name in pieces[0]}
            yield batch, np.repeat(begins, self.rows)

    def _lane(self, rng: np.random.Generator) -> Iterator[tuple[Arrays, bool]]:
        share = rng.random()  # of the first sequence, so that the lanes do not begin and end in step
        while True:
            example = self._examples[rng.integers(len(self._examples))]
            count, spare = divmod(self._length(example), self.blocks)
            sequence, first = self._sequence(example, rng), rng.integers(spare + 1)
            for piece in range(int(count * share) or 1):
                start = first + piece * self.blocks
                yield {name: values[:, start : start + self.blocks] for name, values in sequence.items()}, piece == 0
            share = 1

    @abstractmethod
    def _length(self, example: Arrays) -> int: ...

    @abstractmethod
    def _sequence(self, example: Arrays, rng: np.random.Generator) -> Arrays:
        """Arrays of (rows, blocks, ...)."""

    @abstractmethod
    def losses(self, first: Tensor, second: Tensor, batch: dict[str, Tensor]) -> Tensor:
        """The terms of the loss, from the network's two outputs."""


class ScoutLesson(Lesson):
    """Two devices of one scene at a time, since only differences of closeness mean anything."""

    prefix, lanes, rows, blocks = "scout", 16, 2, 46
    _FARTHEST_DB = 10.0  # beyond this it does not matter by how much a device is not the nearest

    def _length(self, example: Arrays) -> int:
        return int(example["novelty"].shape[1])

    def _sequence(self, example: Arrays, rng: np.random.Generator) -> Arrays:
        devices = len(example["novelty"])
        pair = rng.choice(devices, 2, replace=devices < 2)
        return {name: values[pair] for name, values in example.items()}

    def losses(self, first: Tensor, second: Tensor, batch: dict[str, Tensor]) -> Tensor:
        novelty = binary_cross_entropy_with_logits(first, batch["novelty"], reduction="none")
        gap_db, dominant = batch["gap_db"].clamp(max=self._FARTHEST_DB), batch["dominant"]
        compared = (dominant[::2] == dominant[1::2]) & (dominant[::2] > 0) & batch["counts"][::2]
        closeness = huber_loss(second[::2] - second[1::2], gap_db[1::2] - gap_db[::2], reduction="none")
        nearness = torch.exp(-torch.minimum(gap_db[::2], gap_db[1::2]) / 3)
        closeness = 0.05 * _weighted(closeness, compared * nearness) + 1e-4 * second.square().mean()
        return torch.stack([_weighted(novelty, batch["counts"]), closeness])


class RefereeLesson(Lesson):
    """A few questions from each of many scenes, since those of one scene are much alike."""

    prefix, lanes, rows, blocks = "referee", 64, 8, 1

    def _length(self, example: Arrays) -> int:
        return min(len(example["answers"]), 1)

    def _sequence(self, example: Arrays, rng: np.random.Generator) -> Arrays:
        chosen = rng.integers(len(example["answers"]), size=(self.rows, 1))
        return {name: values[chosen] for name, values in example.items()}

    def losses(self, first: Tensor, second: Tensor, batch: dict[str, Tensor]) -> Tensor:
        logits, answers = torch.cat([first, second], 2), batch["answers"].float()
        return binary_cross_entropy_with_logits(logits, answers, reduction="none").mean((0, 1))


class DecisionLesson(Lesson):
    prefix, lanes, rows, blocks = "talker", 16, 1, 24
    _WITHOUT_PSDS_SHARE = 0.05  # so that what the model-based PSDs add can be measured on the same network

    def _length(self, example: Arrays) -> int:
        return len(example["active"])

    def _sequence(self, example: Arrays, rng: np.random.Generator) -> Arrays:
        sequence = {name: values[None] for name, values in example.items()}
        sequence["present"] = np.unpackbits(sequence["present"], -1, count=BINS - 1)
        if rng.random() < self._WITHOUT_PSDS_SHARE:
            sequence["bands"] = sequence["bands"].copy()
            sequence["bands"][:, :, -3:-1] = 0
        return sequence

    def losses(self, first: Tensor, second: Tensor, batch: dict[str, Tensor]) -> Tensor:
        frames = binary_cross_entropy_with_logits(first, batch["active"].float(), reduction="none")
        bins = binary_cross_entropy_with_logits(second, batch["present"].float(), reduction="none")
        analysed = (batch["fine"][:, :, 0, :-1] > ABSENT_DB) & batch["counts"][..., 1:]
        counts = batch["counts"][..., :1]
        return torch.stack(
            [
                _weighted(bins.mean(2), analysed),
                0.35 * _weighted(frames[..., :-1], counts),
                0.1 * _weighted(frames[..., -1:], counts),
            ]
        )
