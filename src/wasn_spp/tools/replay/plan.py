"""Each daemon's job, and whether this machine has room for the whole."""

import shutil
from argparse import Namespace
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from wasn_spp.dsp.stft import BLOCK_FRAMES, HOP_S, bin_count
from wasn_spp.dsp.trained import model_hash
from wasn_spp.errors import UserError
from wasn_spp.node_daemon import methods
from wasn_spp.node_daemon.audio.placement import Placement
from wasn_spp.node_daemon.events import Settings
from wasn_spp.node_daemon.keys import NetworkKey
from wasn_spp.node_daemon.methods.base import Setup
from wasn_spp.node_daemon.replay_daemon import Job
from wasn_spp.node_daemon.results.partial import ROW_TYPES
from wasn_spp.protocol.plan import radio_graph
from wasn_spp.tools.replay.network_file import Network

USUAL_TALKERS = 4  # for the disk check, when the count is not known
DAEMON_BYTES = 40e6  # what each daemon adds, beyond the libraries that they share
SMALL_FILES_BYTES = 25e6  # the report at its largest, and the text files


@dataclass(frozen=True)
class Plan:
    jobs: dict[str, Job]  # in order of name
    key: NetworkKey
    rate: int
    frames: int
    realtime: bool
    talkers: int  # to be expected
    description: dict[str, Any]  # for stats.json

    @property
    def duration_s(self) -> float:
        return (self.frames + 1) * HOP_S


def make_plan(placements: Mapping[str, Placement], network: Network, args: Namespace) -> Plan:
    names, rate, key = sorted(placements), network.sample_rate, NetworkKey()
    graph = network.graph(names)
    try:
        links = {name: sorted(others) for name, others in radio_graph(graph).items()}
    except ValueError as error:
        raise UserError(f"network.toml: {error}. Add a neighbour, or replay the groups separately.") from None
    duration_s = max(placement.end_s for placement in placements.values())
    frames = int(duration_s / HOP_S + 1e-6) - 1
    if frames < BLOCK_FRAMES:
        raise UserError(f"the longest recording lasts {1000 * duration_s:.0f} ms, which is too short to analyse.")
    pins = {name: talker for name in names if (talker := network.device(name).talker)}
    if args.talkers is not None and args.talkers < len(pins):
        raise UserError(f"--talkers is {args.talkers}, but {len(pins)} talkers are pinned.")

    options, model, jobs = dict(args.option), model_hash(), {}
    for name in names:
        channels = len(placements[name].channels)
        positions = network.device(name).positions(channels)
        setup = Setup(name, rate, channels, positions, args.talkers, options, links, duration_s)
        settings = Settings(
            name,
            rate,
            args.method,
            model,
            mode="realtime" if args.realtime else "fast",
            consensus=args.consensus,
            iterations=args.iterations,
            pins=pins,
            graph=graph,
            blocks=-(-frames // BLOCK_FRAMES),
            await_subscriber=name == names[0],
            loopback=True,
        )
        jobs[name] = Job(key.text, settings, setup, placements[name])
    methods.check(args.method, [job.setup for job in jobs.values()], args.consensus)

    chosen = {flag: getattr(args, flag) for flag in ("realtime", "consensus", "iterations", "talkers", "align")}
    chosen |= {"sample_rate": rate, "pins": pins, "options": methods.settings(args.method, options)}
    talkers = args.talkers or max(len(pins), min(len(names), USUAL_TALKERS))
    return Plan(
        jobs, key, rate, frames, args.realtime, talkers, {"method": args.method, "model": model, "settings": chosen}
    )


def check_room(plan: Plan, out: Path, keep_spp: bool, export_bytes: int) -> None:
    """The result is on the disk twice for a moment: as it was streamed, and as result.npz."""
    sizes = {kind: np.dtype(row_type).itemsize for kind, row_type in ROW_TYPES.items()}
    result_bytes = plan.talkers * plan.frames * (sizes["activity"] + keep_spp * bin_count(plan.rate) * sizes["spp"])
    needed = result_bytes + max(result_bytes, export_bytes) + min(SMALL_FILES_BYTES, 1e6 + result_bytes)
    free = shutil.disk_usage(next(folder for folder in (out, *out.absolute().parents) if folder.exists())).free
    if needed > free:
        remedy = (
            "Make room, choose another --out, or add --no-spp." if keep_spp else "Make room, or choose another --out."
        )
        raise UserError(
            f"{out} has {free / 1e6:.0f} MB free, and {plan.talkers} talkers need about {needed / 1e6:.0f} MB. {remedy}"
        )
    needed, free = len(plan.jobs) * DAEMON_BYTES, psutil.virtual_memory().available
    if needed > free:
        raise UserError(
            f"{len(plan.jobs)} daemons need about {needed / 1e9:.1f} GB of memory, and {free / 1e9:.1f} is free."
        )
