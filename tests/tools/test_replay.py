"""node-replay as users run it, with real daemons."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import numpy as np
import psutil
import pytest
import soundfile

from tests.scenes import make_scene, write_scene
from wasn_spp.errors import UserError
from wasn_spp.node_daemon.results.partial import read_state
from wasn_spp.tools.replay.cli import main

COMMAND = [sys.executable, "-P", "-m", "wasn_spp.tools.replay"]
# A large network's daemons are forked from one process. This does so for a small one.
SPAWNING = [
    sys.executable,
    "-c",
    "from wasn_spp.tools.replay import cli, processes as p; p.CAN_FORK = False; cli.main()",
]
TURNS = [(0, 0.5, 4), (1, 4.5, 8), (0, 8.5, 10)]


def replay(*arguments, cwd=None):
    run = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, cwd=cwd, timeout=300)
    assert run.returncode == 0, run.stderr
    return run.stdout


def saved(out):
    return dict(np.load(out / "result.npz")), json.loads((out / "stats.json").read_text())


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scene")
    write_scene(folder, make_scene(talkers=2, devices=3, seconds=10, turns=TURNS, rate=8000))
    return folder


def test_a_folder_gives_the_documented_files_twice_over_and_pins_for_a_third_run(scene, tmp_path):
    for module in "numpy", "zmq", "tools", "dsp", "wasn_spp":
        (tmp_path / f"{module}.py").write_text("raise SystemExit('the user has a module of this name')")
    out = tmp_path / "out"
    printed = replay(scene, "--out", "out", cwd=tmp_path)
    result, stats = saved(out)
    assert "2 talkers in 0:10 from 3 devices" in printed
    assert (result["talkers"].tolist(), result["leads"].tolist()) == (["t1", "t2"], ["dev0", "dev1"])
    assert (result["spp"].shape, result["activity"].shape) == ((2, 624, 129), (2, 624))
    assert np.allclose(result["times"][[0, -1]], [0.016, 9.984])
    assert result["membership"][:2].argmax(1).tolist() == [0, 1]
    assert not result["gaps"].any()
    assert not result["starts"].any()
    assert (stats["method"], stats["complete"], stats["incomplete_share"]) == ("default", True, 0)
    assert all(device[key] > 0 for device in stats["devices"].values() for key in ("cpu_s", "rss_mb", "sent_bytes"))
    assert {line.split()[7] for line in (out / "speech.rttm").read_text().splitlines()} == {"t1", "t2"}

    with pytest.raises(SystemExit, match="--overwrite"):
        main([str(scene), "--out", str(out)])
    replay(scene, "--out", out, "--overwrite", "--tracks", "--aligned")
    assert all(np.array_equal(array, result[key]) for key, array in saved(out)[0].items())
    files = "aligned labels.txt pins.toml report.html result.npz speech.rttm stats.json tracks"
    assert sorted(os.listdir(out)) == files.split()
    assert sorted(os.listdir(out / "tracks")) == ["t1.wav", "t2.wav"]

    (out / "pins.toml").write_text((out / "pins.toml").read_text().replace('"t1"', '"Anna Maria"'))
    replay(scene, "--network", out / "pins.toml", "--out", tmp_path / "again", "--no-spp")
    again = saved(tmp_path / "again")[0]
    assert "spp" not in again
    assert dict(zip(again["talkers"], again["leads"], strict=True)) == {"Anna Maria": "dev0", "t2": "dev1"}
    first_words = (result["times"] > 0.5) & (result["times"] < 1.5)
    anna = again["activity"][again["talkers"] == "Anna Maria"][0]
    assert anna[first_words].mean() > result["activity"][0, first_words].mean()


@contextmanager
def under_way(folder, out, *flags, command=COMMAND):
    """A replay that has saved some results, and its daemons by name. None of them may outlive the block."""

    def saved_some():
        assert process.poll() is None, process.stderr.read()
        with suppress(UserError):
            return read_state(out).written > 0 and all("pid" in device for device in devices().values())

    def devices():
        return read_state(out).stats["devices"]

    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*command, folder, "--out", out, *flags], start_new_session=True, **pipes) as process:
        try:
            wait_for(saved_some)
            descendants = psutil.Process(process.pid).children(recursive=True)
            yield process, {name: psutil.Process(device["pid"]) for name, device in devices().items()}
            wait_for(lambda: not any(map(alive, descendants)))
        except BaseException:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            raise


def alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE


@pytest.fixture(scope="module")
def long_scene(scene, tmp_path_factory):
    folder = tmp_path_factory.mktemp("long")
    for name in "dev0.wav", "dev1.wav":
        soundfile.write(folder / name, np.tile(soundfile.read(scene / name, dtype="int16")[0], 120), 8000)
    (folder / "network.toml").write_text("sample_rate = 8000\n[devices.dev0]\ntalker = 'Anna'\n")
    return folder


def assert_cut_short(out):
    result, stats = saved(out)
    assert "Anna" in result["talkers"]
    assert 0 < result["times"][-1] < 1100
    assert result["spp"].any()
    assert not result["gaps"].any()
    assert stats["complete"] is False
    assert (out / "report.html").exists()
    assert not (out / "result.partial").exists()


@pytest.mark.parametrize(("end", "command"), [("Ctrl-C", COMMAND), ("SIGTERM", SPAWNING), ("a daemon dies", SPAWNING)])
def test_a_replay_that_is_cut_short_keeps_its_results_and_leaves_no_process(long_scene, tmp_path, end, command):
    with under_way(long_scene, tmp_path, "--no-align", command=command) as (process, daemons):
        if end == "Ctrl-C":
            os.killpg(process.pid, signal.SIGINT)
        elif end == "SIGTERM":
            daemons["dev1"].suspend()
            process.terminate()
        else:
            daemons["dev1"].kill()
        errors = process.communicate(timeout=120)[1]
    assert process.returncode == {"Ctrl-C": 130, "SIGTERM": 143, "a daemon dies": 1}[end]
    assert ("dev1 died: killed by signal 9" if end == "a daemon dies" else "interrupted") in errors
    assert "Traceback" not in errors
    assert_cut_short(tmp_path)


def test_after_kill_9_the_result_is_recovered(long_scene, tmp_path):
    with under_way(long_scene, tmp_path, "--no-align") as (process, daemons):
        for daemon in daemons.values():
            assert {each.laddr.ip for each in daemon.net_connections()} == {"127.0.0.1"}
            assert "wasn1" not in str([daemon.cmdline(), daemon.environ()])
        with pytest.raises(SystemExit, match="still writing"):
            main(["--recover", str(tmp_path)])
        process.kill()
    assert os.listdir(tmp_path) == ["result.partial"]
    with pytest.raises(SystemExit, match="--recover"):
        main([str(long_scene), "--out", str(tmp_path)])
    main(["--recover", str(tmp_path)])
    assert_cut_short(tmp_path)


@pytest.mark.realtime
def test_in_real_time_the_others_go_on_when_the_subscribed_daemon_dies(scene, tmp_path):
    began = time.monotonic()
    with under_way(scene, tmp_path, "--realtime") as (process, daemons):
        daemons["dev0"].kill()
        errors = process.communicate(timeout=120)[1]
    result, stats = saved(tmp_path)
    assert time.monotonic() - began > 10
    assert "dev0 died: killed by signal 9" in errors
    assert len(result["times"]) == 624
    assert not result["gaps"][-60:].all()
    assert 0 < stats["latency_ms"]["p50"] <= stats["latency_ms"]["p99"]
