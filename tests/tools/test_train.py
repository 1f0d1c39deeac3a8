import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import soundfile

from tests.scenes import small_corpus
from wasn_spp.dsp import trained
from wasn_spp.dsp.networks import Network
from wasn_spp.tools.lab.training import codebooks

torch = __import__("torch") if os.environ.get("CI") else pytest.importorskip("torch")


def test_line_spectral_frequencies_give_back_their_polynomial():
    poles = 0.9 * np.exp(1j * np.linspace(0.3, 2.8, 7))
    polynomial = np.poly(np.r_[poles, poles.conj()]).real
    back = codebooks.polynomial_from(codebooks.line_spectral_frequencies(polynomial))
    np.testing.assert_allclose(back, polynomial, atol=1e-8)


@pytest.mark.parametrize("name", ["Scout", "Referee", "Decision"])
def test_the_exported_network_run_block_by_block_equals_torch_on_the_whole_sequence(name, tmp_path):
    from wasn_spp.tools.lab.training import architectures, fitting

    torch.manual_seed(0)
    model = getattr(architectures, name)()
    rows = 1 if name == "Scout" else 3
    inputs = {key: 20 * torch.randn(rows, 6, *shape) for key, shape in model.INPUTS.items()}
    fitting.export(model, tmp_path / "model.onnx")
    network = Network(tmp_path / "model.onnx")
    with torch.no_grad():
        first, second, _ = model(*inputs.values(), torch.zeros(rows, model.STATE))
    for blocks in [[0], [1, 2, 3], [4, 5]] if name == "Scout" else [[block] for block in range(6)]:
        outputs = network({key: x[:, blocks].flatten(0, 1).numpy() for key, x in inputs.items()}, range(rows))
        for output, value in zip(outputs, model.published(first[:, blocks], second[:, blocks]), strict=True):
            np.testing.assert_allclose(output, value, atol=1e-4)


def test_training_resumes_to_the_same_models_and_refuses_another_runs_folder(tmp_path):
    corpus = small_corpus()
    for kind, clips in ("speech", corpus.voices[:4]), ("noise", [kind[0] for kind in corpus.noises]):
        (tmp_path / kind).mkdir()
        for index, clip in enumerate(clips):
            soundfile.write(tmp_path / kind / f"{index}.wav", 0.05 * clip, 16000)

    def train(*more):
        folders = "--speech", "speech", "--noise", "noise", "--out", "models", "--seed", "3"
        sizes = "--scenes", "3", "--scout-steps", "200", "--decision-steps", "2"  # the referee needs a scout that hears
        command = [sys.executable, "-c", "from wasn_spp.tools.lab.cli import main; main()", "train", *folders, *sizes]
        return subprocess.run([*command, *more], cwd=tmp_path, capture_output=True, text=True)

    def models():
        return [
            (tmp_path / "models" / name).read_bytes() for name in (trained.SCOUT, trained.REFEREE, trained.DECISION)
        ]

    assert train().returncode == 0
    first = models()
    shutil.move(tmp_path / "models/work/decision.pt", tmp_path)
    (tmp_path / "models/work/00001.npz").unlink()
    resumed = train()
    assert "decision: step" in resumed.stdout
    assert "scout: step" not in resumed.stdout
    assert models() == first
    assert "choose another --out" in train("--seed", "1").stderr
