"""NeMo's networks on PyTorch, each in the fastest of the set-ups that are tried first."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from benchmarks import contestants
from benchmarks.contestants import BATCH_SIZE, CROP_SAMPLES, Repeat
from se_tf import models
from tests import nemo_reference


def _build(name: str, size: str) -> Any:
    shape = models.recipe(name).sizes[size]
    return nemo_reference.build(name, shape["widths"], shape["blocks"])


def _fastest(model: Any, work: Callable[[int], object], parts: list[int]) -> int:
    """Picks the memory layout, and then the number of examples that are computed at once."""

    def rate(layout: torch.memory_format, at_once: int) -> float:
        model.to(memory_format=layout)
        work(at_once)  # Warms up.
        return contestants.per_second(lambda: work(at_once), items=at_once)()

    layout = max((torch.contiguous_format, torch.channels_last), key=lambda x: rate(x, parts[0]))
    at_once = max(parts, key=functools.partial(rate, layout)) if parts[1:] else parts[0]
    model.to(memory_format=layout)
    print(f"NeMo runs fastest in {layout}, {at_once} example(s) at once.")
    return at_once


def unet_step(corpus: Path, scratch: Path, name: str, size: str) -> Repeat:
    model = _build(name, size).train()
    model.log = lambda *_: None  # There is no Lightning trainer to log to.
    adam = torch.optim.Adam(model.parameters(), 1e-4, fused=True)
    clean = torch.from_numpy(contestants.random_audio(BATCH_SIZE))[:, None]
    noisy, lengths = clean + clean.flip(0), torch.full((BATCH_SIZE,), CROP_SAMPLES)

    def backward(count: int) -> None:
        x, y, length = clean[:count], noisy[:count], lengths[:count]
        if name == "sb":
            loss = model._step(target_signal=x, input_signal=y, input_length=length)
        else:
            estimate, _ = model(input_signal=y, input_length=length)
            loss = model.loss(estimate=estimate, target=x, input_length=length)
        loss.backward()

    at_once = _fastest(model, backward, [1, 2, 4, 8])

    def step() -> None:
        adam.zero_grad()
        for _ in range(BATCH_SIZE // at_once):
            backward(at_once)
        adam.step()

    return contestants.per_second(step, 3 if size == "tiny" else 1, BATCH_SIZE)


def unet_forward(corpus: Path, scratch: Path) -> Repeat:
    model = _build("cr", "paper").eval()
    noisy = torch.from_numpy(contestants.random_audio(1))[None]
    forward = torch.inference_mode()(lambda _=1: model(input_signal=noisy))
    _fastest(model, forward, [1])
    return contestants.per_second(forward)
