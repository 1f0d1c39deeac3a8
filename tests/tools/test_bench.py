import re

import numpy as np
import pytest
import soundfile

from wasn_spp.tools.lab.bench import scenes
from wasn_spp.tools.lab.bench.replays import Bench
from wasn_spp.tools.lab.bench.rows import ROWS, Figure
from wasn_spp.tools.lab.cli import main


def test_a_row_is_measured_and_a_missed_target_fails_the_command(monkeypatch, capsys):
    monkeypatch.setitem(ROWS, "long", lambda bench: [Figure("length", bench.long_s, "s", 100)])
    with pytest.raises(SystemExit, match="Targets missed"):
        main(["bench", "start", "long", "--minutes", "2"])
    printed = capsys.readouterr().out
    assert float(re.search(r"memory +([\d.]+) MB +at most 120 +met", printed)[1]) > 20
    assert re.search(r"length +120 s +at most 100 +MISSED", printed)


def test_the_memory_of_a_replay_with_several_daemons_is_sampled(tmp_path):
    bench = Bench(tmp_path, quick=True, long_s=0)
    run = bench.replay(bench.scene(scenes.Layout(2, (5, 4), talkers=1, rate=8000), 12), "--realtime")
    assert run.memory_mb.max() > run.each("rss_mb").sum()


def test_a_lengthened_scene_keeps_its_sound_and_stays_in_step(tmp_path, monkeypatch):
    monkeypatch.setattr(scenes, "RENDERED_S", 12)
    scenes.Layout(2, (5, 4), talkers=1, rate=8000).write(tmp_path, 30)
    sounds = np.array([soundfile.read(path)[0] for path in tmp_path.glob("*.wav")])
    assert sounds.shape == (2, 30 * 8000)
    assert np.corrcoef(sounds[:, 12 * 8000 :].reshape(2, -1, 2000).std(2))[0, 1] > 0.8
