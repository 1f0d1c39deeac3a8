"""Run the real `node-replay` on a scene, and watch it from outside."""

import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from wasn_spp.errors import UserError
from wasn_spp.node_daemon.results.saved import SavedResult
from wasn_spp.tools.lab.bench.scenes import Layout

SAMPLE_S = 0.5  # reading the memory of fifty processes costs a few milliseconds


@dataclass(frozen=True)
class Replay:
    stats: dict[str, Any]
    leads: list[str]  # one for each talker found
    wall_s: float
    cpu_s: float  # of node-replay and its daemons together
    memory_mb: np.ndarray  # their sum every SAMPLE_S, while all of them ran
    peak_mb: float  # of node-replay itself, from start to end

    def each(self, key: str) -> np.ndarray:
        return np.array([device[key] for device in self.stats["devices"].values()], float)

    @property
    def cpu_percent(self) -> np.ndarray:
        """Of one core, for each daemon, from its first result on."""
        return 100 * (self.each("cpu_s") - self.each("startup_cpu_s")) / self.stats["duration_s"]

    @property
    def kbit_s(self) -> float:
        return float(self.each("sent_bytes").mean() * 8 / 1000 / self.stats["duration_s"])


@dataclass(frozen=True)
class Bench:
    folder: Path  # for scenes and results
    quick: bool
    long_s: float

    @property
    def out(self) -> Path:
        """Holds the last replay's result."""
        return self.folder / "out"

    def scene(self, layout: Layout, seconds: float) -> Path:
        folder = self.folder / f"{layout.devices}x{layout.mics}-{layout.rate}-{seconds:g}"
        if not folder.exists():
            layout.write(folder, seconds)
        return folder

    def replay(self, scene: Path, *flags: str) -> Replay:
        out = self.out
        shutil.rmtree(out, ignore_errors=True)
        command = [sys.executable, "-P", "-m", "wasn_spp.tools.replay", str(scene), "--out", str(out), *flags]
        began, cpu_before, samples, peak = time.monotonic(), sum(os.times()[2:4]), [], 0.0
        with psutil.Popen(command, stdout=subprocess.DEVNULL) as process:
            try:
                while process.poll() is None:
                    with suppress(psutil.Error):
                        sizes = [each.memory_info().rss / 1e6 for each in (process, *process.children(recursive=True))]
                        samples.append((len(sizes), sum(sizes)))
                        peak = max(peak, sizes[0])
                    time.sleep(SAMPLE_S)
            finally:
                with suppress(psutil.Error):
                    process.terminate()
        if process.returncode:
            raise UserError(f"node-replay {' '.join(flags)} failed on {scene}.")
        result = SavedResult(out)
        most = max(samples)[0]
        memory = np.array([size for count, size in samples if count == most])
        wall_s, cpu_s = time.monotonic() - began, sum(os.times()[2:4]) - cpu_before
        return Replay(result.stats, result["leads"].tolist(), wall_s, cpu_s, memory, peak)
