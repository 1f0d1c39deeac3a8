"""`node-lab train`: the codebooks and the three networks, from folders of speech and noise."""

import argparse
import hashlib
import json
import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch

from wasn_spp.dsp import trained
from wasn_spp.errors import UserError
from wasn_spp.node_daemon.results.atomic import atomic, write_text
from wasn_spp.tools.lab.rooms.corpus import CORPUS_RATE, Corpus
from wasn_spp.tools.lab.rooms.random_scene import CALM_EVERY, random_scene
from wasn_spp.tools.lab.rooms.scene import Scene
from wasn_spp.tools.lab.rooms.signals import Rng
from wasn_spp.tools.lab.training import codebooks
from wasn_spp.tools.lab.training.architectures import Decision, Referee, Scout
from wasn_spp.tools.lab.training.examples import examples
from wasn_spp.tools.lab.training.fitting import export, fit
from wasn_spp.tools.lab.training.hearings import hearings
from wasn_spp.tools.lab.training.lessons import DecisionLesson, RefereeLesson, ScoutLesson

_SCENE_S, _HEARING_S = 24, 32
_FIRST_ROUND = 0.2  # of the scenes and the scout's steps: before there is a scout, the truth stands in for it

Recorder = Callable[[Scene, Rng], dict[str, np.ndarray]]


def _positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--speech", type=Path, nargs="+", required=True, help="folders with a subfolder per speaker")
    parser.add_argument("--noise", type=Path, nargs="+", required=True, help="folders with a subfolder per kind")
    parser.add_argument("--out", type=Path, required=True, help="for the models; the same command resumes there")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--scenes", type=_positive, default=3000, help="simulated rooms, about 2 MB each on disk")
    parser.add_argument("--scout-steps", type=_positive, default=24000)
    parser.add_argument("--decision-steps", type=_positive, default=24000)
    parser.add_argument("--threads", type=_positive, default=1)


def _claim(work: Path, args: argparse.Namespace, corpus: Corpus) -> None:
    """Refuse to resume another run's work, or to write over models that no run here made."""
    audio = hashlib.sha256()
    for clip in (*corpus.voices, *(clip for kind in corpus.noises for clip in kind)):
        audio.update(clip.tobytes())
    recipe = {key: vars(args)[key] for key in ("seed", "scenes", "scout_steps", "decision_steps")}
    text, path = json.dumps(recipe | {"audio": audio.hexdigest()}), work / "recipe.json"
    if path.read_text() != text if path.exists() else (args.out / trained.CODEBOOKS).exists():
        raise UserError(f"{args.out} holds a run with other audio or settings. Repeat those, or choose another --out.")
    work.mkdir(parents=True, exist_ok=True)
    write_text(path, text)


def _make_examples(files: Sequence[Path], seed: int, scene: Callable[[int], Scene], record: Recorder) -> None:
    for file in files:
        number = int(file.stem)
        if not file.exists():
            arrays = record(scene(seed << 32 | number), np.random.default_rng([seed, number]))
            with atomic(file) as draft, draft.open("wb") as stream:
                np.savez(stream, allow_pickle=False, **arrays)
            if number % 50 == 1:
                print(f"scene {number}", flush=True)


def run(args: argparse.Namespace) -> None:
    if args.seed < 0:
        raise UserError("--seed must not be negative.")
    corpus, work = Corpus.load(args.speech, args.noise), args.out / "work"
    _claim(work, args, corpus)
    os.environ[trained.FOLDER_VARIABLE] = str(args.out)  # the examples are to be heard through the new codebooks
    torch.set_num_threads(args.threads)
    torch.set_flush_denormal(True)
    torch.manual_seed(args.seed)
    scout, referee, decision = Scout(), Referee(), Decision()

    if not (args.out / trained.CODEBOOKS).exists():
        clips = {"speech": corpus.voices, "noise": [clip for kind in corpus.noises for clip in kind]}
        with atomic(args.out / trained.CODEBOOKS) as draft, draft.open("wb") as stream:
            np.savez(stream, allow_pickle=False, **codebooks.train(clips, CORPUS_RATE, args.seed))

    files = [work / f"{number:05}.npz" for number in range(args.scenes)]
    scene = partial(random_scene, corpus, seconds=_SCENE_S)
    early = files[: int(np.ceil(args.scenes * _FIRST_ROUND))]
    _make_examples(early, args.seed, scene, partial(examples, scout_file=None))
    fit(scout, ScoutLesson(early), int(np.ceil(args.scout_steps * _FIRST_ROUND)), args.seed, work / "first-scout.pt")
    export(scout, work / "first-scout.onnx")
    _make_examples(files, args.seed, scene, partial(examples, scout_file=work / "first-scout.onnx"))
    fit(scout, ScoutLesson(files), args.scout_steps, args.seed, work / "scout.pt")
    export(scout, args.out / trained.SCOUT)
    # Calm scenes mostly have one device, which gives the referee nothing to judge.
    scene = partial(random_scene, corpus, seconds=_HEARING_S, eventful=True)
    heard = [work / f"{n:05}.npz" for n in range(args.scenes, 2 * args.scenes) if n % CALM_EVERY]
    _make_examples(heard, args.seed, scene, partial(hearings, scout_file=args.out / trained.SCOUT))
    steps = len(heard)  # with more, it learns the scenes by heart
    fit(referee, RefereeLesson(heard), steps, args.seed, work / "referee.pt")
    export(referee, args.out / trained.REFEREE)
    fit(decision, DecisionLesson(files), args.decision_steps, args.seed, work / "decision.pt")
    export(decision, args.out / trained.DECISION)
    print(f"Done. To use these models, set {trained.FOLDER_VARIABLE}={args.out} on every device.")
