"""The training loop: truncated back-propagation through time, with checkpoints, and the export to ONNX."""

import warnings
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from wasn_spp.node_daemon.results.atomic import atomic
from wasn_spp.tools.lab.training.architectures import Model
from wasn_spp.tools.lab.training.lessons import Lesson

_CHECKPOINT_STEPS = 250
_RESET_SHARE = 0.7  # the other sequences start from the last one's state, which teaches the memory to let go
_MATRIX_RATE, _OTHER_RATE, _DECAY = 0.006, 0.002, 0.03


def _low_precision() -> torch.autocast:
    """bfloat16, on processors where it is the faster."""
    return torch.autocast("cpu", torch.bfloat16, bool(torch.cpu.get_capabilities().get("avx512_bf16")), False)


class _Muon(torch.optim.Optimizer):
    """Momentum with each matrix's update orthogonalised (Jordan et al., 2024): far fewer steps than Adam needs."""

    def __init__(self, parameters: Iterable[Tensor], rate: float) -> None:
        super().__init__(parameters, {"lr": rate})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        group = self.param_groups[0]
        for weights in group["params"]:
            momentum = self.state[weights].setdefault("momentum", torch.zeros_like(weights)).lerp_(weights.grad, 0.07)
            update = weights.grad.lerp(momentum, 0.93).flatten(1)
            tall = update.shape[0] > update.shape[1]
            x = (update.T if tall else update) / (update.norm() + 1e-12)
            with _low_precision():
                for _ in range(5):
                    gram = x @ x.T
                    x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
            size = max(1, update.shape[0] / update.shape[1]) ** 0.5
            weights.mul_(1 - group["lr"] * _DECAY).sub_(
                (x.T if tall else x).reshape(weights.shape), alpha=group["lr"] * size
            )


def fit(model: Model, lesson: Lesson, steps: int, seed: int, checkpoint: Path) -> None:
    """Train, or go on from the checkpoint. An interrupted run ends with the same weights as an unbroken one."""
    matrices = [p for p in model.parameters() if p.ndim > 1 and p.shape[0] > 8]
    others = [p for p in model.parameters() if not any(p is matrix for matrix in matrices)]
    optimisers = [_Muon(matrices, _MATRIX_RATE), torch.optim.Adam(others, _OTHER_RATE)]
    parts: list[nn.Module | torch.optim.Optimizer] = [model, *optimisers]
    done = 0
    if checkpoint.exists():
        done, *stored = torch.load(checkpoint)
        for part, values in zip(parts, stored, strict=True):
            part.load_state_dict(values)
    while done < steps:
        rng, losses = np.random.default_rng([seed, done]), []
        torch.manual_seed(rng.integers(1 << 32))
        state = torch.zeros(lesson.batch, model.STATE)
        for step, (batch, begins) in zip(
            range(done, min(done + _CHECKPOINT_STEPS, steps)), lesson.batches(rng), strict=False
        ):
            state[torch.from_numpy(begins & (rng.random(len(begins)) < _RESET_SHARE))] = 0
            with _low_precision():
                first, second, state = model(*(batch[name].float() for name in model.INPUTS), state)
            terms, state = lesson.losses(first.float(), second.float(), batch), state.detach()
            model.zero_grad()
            terms.sum().backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            for optimiser, rate in zip(optimisers, (_MATRIX_RATE, _OTHER_RATE), strict=True):
                optimiser.param_groups[0]["lr"] = rate * min((step + 1) / 50, 1, 1.5 * (1 - step / steps))
                optimiser.step()
            losses.append(terms.detach().numpy())
        done += len(losses)
        with atomic(checkpoint) as draft:
            torch.save([done, *(part.state_dict() for part in parts)], draft)
        print(f"{checkpoint.stem}: step {done} of {steps}, losses {np.mean(losses, 0).round(4)}", flush=True)


class _Running(nn.Module):
    """A model as a device runs it: see `dsp.networks.Network`."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model = model

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        first, second, state = self.model(*(x.unsqueeze(self.model.SINGLE_AXIS) for x in inputs[:-1]), inputs[-1])
        return *self.model.published(first, second), state


def export(model: Model, path: Path) -> None:
    inputs = (*(torch.zeros(1, *shape) for shape in model.INPUTS.values()), torch.zeros(1, model.STATE))
    with atomic(path) as draft, warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            _Running(model).eval(),
            inputs,
            draft,
            input_names=[*model.INPUTS, "state"],
            output_names=[*model.OUTPUTS, "next_state"],
            dynamic_axes={name: {0: "rows"} for name in [*model.INPUTS, *["state"] * model.SINGLE_AXIS]},
            opset_version=17,
            dynamo=False,
        )
