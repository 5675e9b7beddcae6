"""The training loop. Each epoch is seeded on its own, so a resumed run equals an unbroken one."""

import io
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor, nn
from torch.optim import lr_scheduler

from benchmark.datasets.images import ArrayImages
from benchmark.errors import BenchError
from benchmark.files import seed_from, write_atomically
from benchmark.hardware import has_bfloat16, keep_freed_memory, seeded
from benchmark.messages import progress, say
from benchmark.nets.fast_conv import use_fast_convs
from benchmark.threats.levels import level_value
from benchmark.training.recipe import Adversary, Recipe


def fit(
    model: nn.Module,
    images: ArrayImages,
    recipe: Recipe,
    *,
    name: str,
    seed: int,
    device: torch.device,
    state_file: Path,
) -> None:
    """Train `model` in place, from `state_file` if it exists, saving to it after every epoch."""
    keep_freed_memory()
    if device.type == "cpu":
        use_fast_convs(model)
    model.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    steps = max(1, len(images) // recipe.batch)
    optimizer = torch.optim.SGD(
        model.parameters(),
        recipe.rate,
        momentum=recipe.momentum,
        weight_decay=recipe.weight_decay,
        nesterov=recipe.nesterov,
        foreach=True,
    )
    schedule = _schedule(optimizer, recipe, steps * recipe.epochs)
    parts = {"model": model, "optimizer": optimizer, "schedule": schedule}
    if state_file.exists():
        try:
            state = torch.load(state_file, map_location="cpu", weights_only=True)
        except Exception:
            raise BenchError(
                f"{state_file} is damaged. Delete it to train from the start."
            ) from None
        for key, part in parts.items():
            part.load_state_dict(state[key])  # type: ignore[attr-defined]
        say(f"{name}: resuming after epoch {schedule.last_epoch // steps}.")

    autocast = torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16(device))
    with progress(steps * recipe.epochs, schedule.last_epoch) as advance:
        for epoch in range(schedule.last_epoch // steps, recipe.epochs):
            caption = f"{name}, epoch {epoch + 1}/{recipe.epochs}"
            total_loss = torch.zeros((), device=device)
            with seeded(seed_from(seed, "epoch", epoch), device):
                for pixels, labels in augmented_batches(images, recipe, [seed, epoch], device):
                    with autocast:
                        if recipe.adversary:
                            done = (schedule.last_epoch + 1) / (steps * recipe.epochs)
                            pixels = _attacked(model, pixels, labels, recipe.adversary, done)
                        loss = nn.functional.cross_entropy(model(pixels), labels)
                    optimizer.zero_grad()
                    loss.backward()
                    optimizer.step()
                    schedule.step()
                    total_loss += loss.detach()
                    advance(1, caption)
            if not total_loss.isfinite():
                raise BenchError(f"{caption}: the loss is not finite. Lower the recipe's rate.")
            saved = io.BytesIO()
            torch.save({key: part.state_dict() for key, part in parts.items()}, saved)  # type: ignore[attr-defined]
            write_atomically(state_file, saved.getvalue())
            say(f"{caption}: loss {total_loss / steps:.3f}")


def _attacked(
    model: nn.Module, pixels: Tensor, labels: Tensor, adversary: Adversary, done: float
) -> Tensor:
    from torchattacks import PGD

    eps = level_value(adversary.eps) * (done / max(done, adversary.warm_up))
    # torchattacks puts the model in eval mode for the attack, and back in training mode after it.
    return PGD(model, eps, 2.5 * eps / adversary.steps, adversary.steps)(pixels, labels)


def _schedule(
    optimizer: torch.optim.Optimizer, recipe: Recipe, steps: int
) -> lr_scheduler.LRScheduler:
    if recipe.schedule == "cosine":
        return lr_scheduler.CosineAnnealingLR(optimizer, steps)
    return lr_scheduler.OneCycleLR(optimizer, recipe.rate, steps, cycle_momentum=False)


def augmented_batches(
    images: ArrayImages, recipe: Recipe, seed: list[int], device: torch.device
) -> Iterator[tuple[Tensor, Tensor]]:
    """One epoch of shuffled, cropped and flipped batches, channels-last.

    The last, partial batch is dropped: SK and CBAM cannot train on a batch of one.
    """
    rng = np.random.default_rng(seed)
    _, height, width = images.shape
    pad, size = recipe.crop_padding, min(recipe.batch, len(images))
    order = rng.permutation(len(images))
    for rows in order[: len(order) // size * size].reshape(-1, size):
        padded = np.pad(images.array[rows], ((0, 0), (pad, pad), (pad, pad), (0, 0)))
        windows = sliding_window_view(padded, (height, width, padded.shape[3]), axis=(1, 2, 3))
        top, left = rng.integers(2 * pad + 1, size=(2, size))
        batch = windows[np.arange(size), top, left, 0]
        if recipe.flip:
            flipped = rng.random(size) < 0.5
            batch[flipped] = batch[flipped, :, ::-1]
        pixels = torch.from_numpy(np.ascontiguousarray(batch)).to(device).permute(0, 3, 1, 2)
        labels = torch.from_numpy(images.labels[rows]).to(device)
        yield (pixels / 255 if pixels.dtype == torch.uint8 else pixels), labels
