"""How a device is doing: what goes into its health report and its log."""

import logging
from collections.abc import Mapping
from math import log10

import numpy as np

from wasn_spp.node_daemon.events import Notice, Settings
from wasn_spp.node_daemon.framing import Framer
from wasn_spp.node_daemon.published import Health, Link
from wasn_spp.protocol.member import Member

_FLOOR_DB = -200.0  # stands for exact zeros


class Vitals:
    def __init__(self, settings: Settings, member: Member, framer: Framer) -> None:
        self._settings, self._member, self._framer = settings, member, framer
        self.conditions: dict[str, str] = {}  # by topic
        self.findings: Mapping[str, Mapping[int, float]] = {}
        self._heard: list[np.ndarray] = []  # blocks, since the levels were last measured
        self._levels_db: tuple[float, ...] = ()
        self._cpu_percent = 0.0
        self._last: tuple[float, float] | None = None  # the clock and the CPU time when last noted
        self._said: set[str] = set()
        self._devices = 1

    def hear(self, samples: np.ndarray) -> None:
        if self._heard and self._heard[0].shape != samples.shape:
            self._heard = []
        self._heard.append(samples)

    def measure_levels(self) -> None:
        """Close a stretch of about a second."""
        power = []
        if self._heard:
            samples, self._heard = np.concatenate(self._heard, 1), []
            power = (np.vecdot(samples, samples) / samples.shape[1]).tolist()
        self._levels_db = tuple(round(10 * log10(p), 1) if p else _FLOOR_DB for p in power)

    def note_usage(self, now: float, cpu_s: float) -> None:
        if self._last and now > self._last[0]:
            self._cpu_percent = round(100 * (cpu_s - self._last[1]) / (now - self._last[0]), 2)
        self._last = now, cpu_s

    @property
    def warnings(self) -> tuple[str, ...]:
        return *self._member.warnings, *filter(None, self.conditions.values())

    def news(self, devices: int) -> list[Notice]:
        """What has changed since the last call, for the log. Drivers log their own conditions."""
        current = {*self._member.warnings, *(self.conditions.get(topic, "") for topic in ("method", "load"))} - {""}
        news, self._said = [Notice(logging.WARNING, text) for text in sorted(current - self._said)], current
        if devices != self._devices:
            self._devices = devices
            news.append(Notice(logging.INFO, f"the network has {devices} device{'s' * (devices > 1)}"))
        return news

    def health(self, time_s: float, uptime_s: float, lost_frames: int, membership: Mapping[int, float]) -> Health:
        settings, member = self._settings, self._member
        parent = member.rounds.parent
        return Health(
            name=settings.name,
            instance=settings.instance,
            method=settings.method,
            rate=settings.rate,
            time_s=time_s,
            uptime_s=uptime_s,
            parent=parent.name if parent else None,
            links=tuple(Link(n.name, round(1000 * (n.delay_s or 0.0), 1)) for n in member.neighbours.values()),
            clock_offset_ms=1000 * member.clock.error_s,
            drift_ppm=self._framer.drift_ppm(),
            capture_delay_ms=1000 * float(self._framer.delay_s),
            levels_db=self._levels_db,
            no_signal=max(self._levels_db, default=_FLOOR_DB) == _FLOOR_DB,
            lost_frames=lost_frames,
            cpu_percent=self._cpu_percent,
            membership=_plain(membership),
            warnings=self.warnings,
            findings={name: _plain(values) for name, values in self.findings.items()},
        )


def _plain(values: Mapping[int, float]) -> dict[int, float]:
    return {int(talker): float(value) for talker, value in values.items()}
