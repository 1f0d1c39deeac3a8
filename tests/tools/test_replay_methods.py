"""The papers' methods between real daemons, and the example in docs/papers.md."""

import shlex

import numpy as np
import pytest

from tests.docs import examples
from tests.scenes import make_scene, write_scene
from tests.tools.test_replay import replay, saved
from wasn_spp.tools.replay.cli import main


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scene")
    turns = [(0, 0.5, 3), (1, 3, 5.5), (0, 5, 8), (1, 6.5, 9)]
    write_scene(folder, make_scene(talkers=2, devices=3, seconds=9, turns=turns, mics=3, rate=8000))
    return folder


def test_zhao_runs_with_the_psd_estimator_from_the_docs(folder, tmp_path, monkeypatch):
    (tmp_path / "my_psd.py").write_text(examples("docs/papers.md")[0], encoding="utf-8")
    command = next(code for code in examples("docs/papers.md", "sh") if "my_psd" in code)
    assignment, _, _, *flags = shlex.split(command)
    monkeypatch.setenv(*assignment.split("="))
    replay(folder, *flags, "--option", "listen_s=1", cwd=tmp_path)
    result, stats = saved(tmp_path / "mine")
    assert stats["method"] == "zhao"
    assert sorted(set(result["membership"].argmax(1))) == [0, 1]
    assert result["spp"].max((1, 2)).min() > 0.9


@pytest.mark.parametrize("method", ["chouvardas-energy", "chouvardas-doa"])
def test_chouvardas_adds_what_each_device_hears_and_from_where(method, folder, tmp_path):
    replay(folder, "--method", method, "--talkers", 2, "--option", "rounds=4", "--out", tmp_path / "out")
    result, _ = saved(tmp_path / "out")
    assert result["hears"].shape == (3, 2)
    assert result["hears"].any(0).all()
    assert (np.isfinite(result["direction_deg"]) == (result["hears"] == 1)).all()
    assert result["activity"].max(1).min() > 0.5


def test_single_microphones_are_refused_before_any_daemon_starts(tmp_path):
    write_scene(tmp_path / "in", make_scene(talkers=1, devices=1, seconds=9, rate=8000))
    with pytest.raises(SystemExit, match="dev0 cannot give directions"):
        main([str(tmp_path / "in"), "--method", "chouvardas-doa", "--out", str(tmp_path / "out")])
    assert not (tmp_path / "out").exists()
