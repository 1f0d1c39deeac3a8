"""The three networks, defined once: torch trains them on sequences, and a device runs them a few blocks at a time.

Inputs are (batch, blocks, ...), as `dsp.networks` lists them. A block's four frames enter as channels, so each frame
sees the rest of its block and nothing later. All memory is in one (batch, size) state.
"""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from wasn_spp.dsp.bands import BANDS, EDGES, LOW_BANDS
from wasn_spp.dsp.likeness import KEPT_BLOCKS
from wasn_spp.dsp.networks import ABSENT_DB, BINS, DECISION_INPUTS, REFEREE_INPUTS, SCOUT_INPUTS
from wasn_spp.dsp.stft import BLOCK_FRAMES

_SCALE_DB = 15.0
_WIDTH = BINS - 1  # the last bin copies its neighbour


def _conv(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, (1, kernel), (1, stride), (0, (kernel - stride) // 2))


def _widen(inputs: int, outputs: int) -> nn.ConvTranspose2d:
    return nn.ConvTranspose2d(inputs, outputs, (1, 4), (1, 2), (0, 1))


def _image(x: Tensor) -> Tensor:
    """(batch, blocks, channels, width) -> (batch, channels, blocks, width), laid out as convolutions like it."""
    return x.transpose(1, 2).contiguous(memory_format=torch.channels_last)


def _rows(x: Tensor) -> Tensor:
    """(batch, channels, blocks, width) -> (batch, blocks, width * channels)"""
    return x.permute(0, 2, 3, 1).flatten(2)


def _recur(lstm: nn.LSTM, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
    """Over (sequences, blocks, features), with a state of (batch, any) that holds all sequences of a batch row."""
    hidden, cell = state.reshape(1, -1, 2 * lstm.hidden_size).split(lstm.hidden_size, 2)
    y, (hidden, cell) = lstm(x, (hidden.contiguous(), cell.contiguous()))
    return y, torch.cat([hidden, cell.clamp(-20, 20)], 2).reshape(-1, int(state.shape[1])).float()


class Scout(nn.Module):
    """Per block: is there speech near this device that the known talkers do not explain, and how close is it?

    Closeness depends on the device's own audio alone, so that it can be compared between devices.
    """

    INPUTS, OUTPUTS = SCOUT_INPUTS, ("scores",)
    SINGLE_AXIS = 0  # a device runs several blocks of one sequence
    HIDDEN = 64
    STATE = 4 * HIDDEN

    def __init__(self) -> None:
        super().__init__()
        own = SCOUT_INPUTS["own"][0]
        self.own = nn.Sequential(_conv(own, 16, 3), nn.ReLU(), _conv(16, 16, 5, 3), nn.ReLU())
        self.pitch = nn.Sequential(_conv(BLOCK_FRAMES, 16, 12, 4), nn.ReLU(), _conv(16, 16, 4, 4), nn.ReLU())
        self.own_memory = nn.LSTM(16 * (BANDS // 3 + 4), self.HIDDEN, batch_first=True)
        room = own + SCOUT_INPUTS["room"][0] + BLOCK_FRAMES
        self.room = nn.Sequential(_conv(room, 32, 3), nn.ReLU(), _conv(32, 32, 3, 3), nn.ReLU())
        self.room_summary = nn.Linear(32 * LOW_BANDS // 3, 64)
        self.room_memory = nn.LSTM(64 + self.HIDDEN, self.HIDDEN, batch_first=True)
        self.novelty, self.closeness = nn.Linear(self.HIDDEN, 1), nn.Linear(self.HIDDEN, 1)

    def forward(self, own: Tensor, pitch: Tensor, room: Tensor, state: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The logit of novelty and the closeness in dB, each (batch, blocks), and the next state."""
        own, pitch, room = own / _SCALE_DB, pitch / _SCALE_DB, room / _SCALE_DB
        own_state, room_state = state.split(2 * self.HIDDEN, 1)
        heard = torch.cat([_rows(self.own(_image(own))), _rows(self.pitch(_image(pitch)))], 2)
        heard, own_state = _recur(self.own_memory, heard, own_state)
        low = own[..., :LOW_BANDS]
        excess = 3 * (low[:, :, :BLOCK_FRAMES] - room[:, :, BLOCK_FRAMES : 2 * BLOCK_FRAMES])
        left = self.room_summary(_rows(self.room(_image(torch.cat([low, room, excess], 2))))).relu()
        left, room_state = _recur(self.room_memory, torch.cat([left, heard], 2), room_state)
        return 3 * self.novelty(left)[..., 0], 10 * self.closeness(heard)[..., 0], torch.cat([own_state, room_state], 1)

    def published(self, novelty: Tensor, closeness_db: Tensor) -> tuple[Tensor, ...]:
        return (torch.cat([novelty.sigmoid(), closeness_db]).T,)


class Referee(nn.Module):
    """Is the speech that a device calls its own a known talker's? Is it nearer than their lead? Have they walked?"""

    INPUTS, OUTPUTS = REFEREE_INPUTS, ("chances",)
    SINGLE_AXIS = 1
    STATE = 1  # unused: each question brings its own past
    HIDDEN, CHANNELS = 96, 32
    LATEST = 2, 6  # steps of the convolutions, which are 4 blocks apart

    def __init__(self) -> None:
        super().__init__()
        channels = self.CHANNELS
        self.steps = nn.Sequential(nn.Linear(4 * REFEREE_INPUTS["course"][1], channels), nn.ReLU())
        self.course = nn.Sequential(_conv(channels, channels, 3), nn.ReLU())
        widths = 2 * REFEREE_INPUTS["figures"][0] + (2 + len(self.LATEST)) * channels, self.HIDDEN, self.HIDDEN
        layers = [part for pair in pairwise(widths) for part in (nn.Dropout(0.1), nn.Linear(*pair), nn.SiLU())]
        self.layers = nn.Sequential(*layers, nn.Linear(self.HIDDEN, 3))

    def forward(self, figures: Tensor, course: Tensor, state: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The first logit and the other two, each on a last axis. Figures are counts and dB, so they get two scales."""
        steps = self.steps(course.reshape(-1, int(course.shape[1]), KEPT_BLOCKS // 2, 4 * int(course.shape[3])) / 8)
        steps = self.course(steps.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        pooled = [steps.mean(2), steps.amax(2), *(steps[:, :, -count:].mean(2) for count in self.LATEST)]
        scaled = [figures.sign() * figures.abs().log1p() / 2, (figures / _SCALE_DB).clamp(-3, 3)]
        logits = 2 * self.layers(torch.cat([*scaled, *pooled], 2))
        return logits[..., :1], logits[..., 1:], state

    def published(self, same: Tensor, others: Tensor) -> tuple[Tensor, ...]:
        return (torch.cat([same, others], 2)[:, 0].sigmoid(),)


class Decision(nn.Module):
    """A U-net over frequency. At its narrowest, one LSTM follows the whole spectrum and one each strip of 8 bins."""

    INPUTS, OUTPUTS = DECISION_INPUTS, ("activity", "spp")
    SINGLE_AXIS = 1  # a device runs one block of several sequences
    STRIPS, STRIP_HIDDEN, HIDDEN = _WIDTH // 8, 48, 128
    PAST = BLOCK_FRAMES + 1  # the last block's frames, and its rival's mean
    DECAYS = (0.7, 0.97)  # per block, for running means of each bin
    PARTS = (PAST * _WIDTH, len(DECAYS) * _WIDTH, 2 * HIDDEN, 2 * STRIP_HIDDEN * STRIPS)
    STATE = sum(PARTS)
    to_bins: Tensor

    def __init__(self) -> None:
        super().__init__()
        fine = DECISION_INPUTS["fine"][0] + self.PAST + len(self.DECAYS) + 1
        coarse = DECISION_INPUTS["bands"][0] + DECISION_INPUTS["facts"][0]
        self.down1, self.down2, self.down3 = _conv(fine, 32, 4, 2), _conv(32, 48, 4, 2), _conv(48, 64, 4, 2)
        self.bands = _conv(coarse, 48, 3)
        self.place = nn.Parameter(torch.zeros(1, 48, 1, _WIDTH // 4))
        self.narrow, self.narrow_bands = _conv(64, 16, 2, 2), _conv(48, 16, 3, 3)
        self.summary = nn.Linear(16 * (self.STRIPS // 2 + BANDS // 3), self.HIDDEN)
        self.memory = nn.LSTM(self.HIDDEN, self.HIDDEN, batch_first=True)
        self.spread = nn.Linear(2 * self.HIDDEN, 16 * self.STRIPS)
        self.strip_memory = nn.LSTM(64 + 16, self.STRIP_HIDDEN, batch_first=True)
        self.blend = _conv(self.STRIP_HIDDEN, 64, 3)
        self.up3, self.up2, self.up1 = _widen(64, 48), _widen(48, 32), _widen(32, 16)
        self.direct, self.spp = _conv(fine, 16, 3), _conv(16, BLOCK_FRAMES, 1)
        self.activity = nn.Sequential(nn.Linear(2 * self.HIDDEN + 64, 64), nn.ReLU(), nn.Linear(64, BLOCK_FRAMES + 1))
        centres, places = (EDGES[:-1] + EDGES[1:]) / 2, np.arange(2, _WIDTH, 4)
        to_bins = np.array([np.interp(places, centres, band) for band in np.eye(BANDS)], "f4")
        self.register_buffer("to_bins", torch.from_numpy(to_bins))

    def _with_past(self, fine: Tensor, past: Tensor, means: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        own, rival = fine.split(BLOCK_FRAMES, 2)
        history = torch.cat(
            [past.reshape(-1, 1, self.PAST, _WIDTH), torch.cat([own, rival.mean(2, keepdim=True)], 2)], 1
        )
        decays, means, running = torch.tensor(self.DECAYS)[:, None], means.reshape(-1, len(self.DECAYS), _WIDTH), []
        levels = own.mean(2, keepdim=True)
        for level in levels.unbind(1):
            means = level + (means - level) * decays
            running.append(means)
        position = torch.linspace(-1, 1, _WIDTH) + 0 * levels
        channels = torch.cat([fine, history[:, :-1], torch.stack(running, 1), position], 2)
        return channels, history[:, -1].flatten(1), means.flatten(1)

    def forward(self, fine: Tensor, bands: Tensor, facts: Tensor, state: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Logits: (batch, blocks, frames + 1) of speaking and of being in a turn; (batch, blocks, frames, bins - 1)."""
        blocks = int(fine.shape[1])
        past, means, whole_state, strip_state = state.split(self.PARTS, 1)
        fine, past, means = self._with_past(fine[..., :_WIDTH].clamp(min=ABSENT_DB) / _SCALE_DB, past, means)
        coarse = torch.cat([bands, facts[..., None] * torch.ones(BANDS)], 2) / _SCALE_DB
        x0, coarse = _image(fine), self.bands(_image(coarse)).relu()
        x1 = self.down1(x0).relu()
        x2 = (self.down2(x1) + coarse @ self.to_bins + self.place.to(x1.dtype)).relu()
        x3 = self.down3(x2).relu()

        summary = self.summary(torch.cat([_rows(self.narrow(x3)), _rows(self.narrow_bands(coarse))], 2).relu()).relu()
        whole, whole_state = _recur(self.memory, summary, whole_state)
        whole = torch.cat([whole, summary], 2)
        strips = torch.cat([x3.permute(0, 2, 3, 1), self.spread(whole).reshape(-1, blocks, self.STRIPS, 16)], 3)
        strips, strip_state = _recur(
            self.strip_memory, strips.transpose(1, 2).reshape(-1, blocks, self.strip_memory.input_size), strip_state
        )
        strips = _image(strips.reshape(-1, self.STRIPS, blocks, self.STRIP_HIDDEN).permute(0, 2, 3, 1))

        y3 = (self.blend(strips) + x3).relu()
        y1 = (self.up2((self.up3(y3) + x2).relu()) + x1).relu()
        spp = self.spp((self.up1(y1) + self.direct(x0)).relu()).transpose(1, 2)
        activity = self.activity(torch.cat([whole, y3.mean(3).transpose(1, 2)], 2))
        return 2 * activity, 2 * spp, torch.cat([past, means, whole_state, strip_state], 1)

    def published(self, activity: Tensor, spp: Tensor) -> tuple[Tensor, ...]:
        return activity[:, 0].sigmoid(), functional.pad(spp, (0, 1, 0, 0), "replicate")[:, 0].sigmoid()


Model = Scout | Referee | Decision
