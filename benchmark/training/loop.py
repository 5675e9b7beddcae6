"""One model's training, in seeded steps, so that a resumed run equals an unbroken one."""

import io
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import lr_scheduler

from benchmark.classifiers.classifier import Classifier
from benchmark.hardware.determinism import repeatable_kernels, seeded
from benchmark.messages.console import say
from benchmark.messages.culprit import blaming_the_model, runs_model_code
from benchmark.messages.errors import BenchError
from benchmark.speed.allocator import keep_freed_memory
from benchmark.speed.cuda_graphs import Replayed
from benchmark.speed.passes import apply_passes, passes_for
from benchmark.threats.levels import level_value
from benchmark.training.augment import Batches
from benchmark.training.recipe import Adversary, Recipe
from benchmark.workspace.files import write_atomically
from benchmark.workspace.hashing import seed_from


class Training:
    def __init__(
        self,
        model: Classifier,
        batches: Batches,
        *,
        name: str,
        seed: int,
        state_file: Path,
        own_code: bool = False,
    ) -> None:
        """Trains `model` in place, from `state_file` if it exists. `own_code` is the user's."""
        keep_freed_memory()
        self.model, self.batches, self.recipe = model, batches, batches.recipe
        self.name, self.seed, self.state_file = name, seed, state_file
        self.device, self.steps = batches.device, batches.per_epoch * batches.recipe.epochs
        self._fast = _with_passes(model, batches)
        same_every_step = not own_code and not self.recipe.adversary
        self.optimizer = torch.optim.SGD(
            model.parameters(),
            self.recipe.rate,
            momentum=self.recipe.momentum,
            weight_decay=self.recipe.weight_decay,
            nesterov=self.recipe.nesterov,
            fused=same_every_step,  # it needs a gradient for the same weights at every step
        )
        self.schedule = _schedule(self.optimizer, self.recipe, self.steps)
        if state_file.exists():
            self._resume()
        place = self.device.torch_device
        self._rate, self._loss = (torch.zeros((), device=place) for _ in range(2))
        self._saved_at = time.monotonic()
        self.replayed = None
        if same_every_step and self.device.records_graphs:
            self.replayed = Replayed(self._descend, place)
            self.replayed.stream.wait_stream(torch.cuda.current_stream(place))

    @property
    def done(self) -> int:
        return self.schedule.last_epoch

    @property
    def caption(self) -> str:
        epoch = max(0, self.done - 1) // self.batches.per_epoch
        return f"{self.name}, epoch {epoch + 1}/{self.recipe.epochs}"

    def step(self) -> None:
        epoch, batch = divmod(self.done, self.batches.per_epoch)
        with self._isolated():
            if not batch:
                self._draws = self.batches.draw_epoch([self.seed, epoch])
            self._rate.fill_(self.schedule.get_last_lr()[0])
            (self.replayed or self._descend)(self._draws[batch])
            self.schedule.step()
            if batch + 1 == self.batches.per_epoch:
                self._end_epoch()

    @contextmanager
    def _isolated(self) -> Iterator[None]:
        with ExitStack() as stack:
            stack.enter_context(blaming_the_model(f"{self.name}: the model failed"))
            stack.enter_context(repeatable_kernels())
            if self.replayed:  # it draws nothing, and its own stream lets others run beside it
                stack.enter_context(torch.cuda.stream(self.replayed.stream))
            else:
                stack.enter_context(seeded(seed_from(self.seed, "step", self.done), self.device))
            yield

    def _descend(self, draws: Tensor) -> tuple[()]:
        pixels, labels = self.batches.make(draws)
        if adversary := self.recipe.adversary:
            pixels = _attacked(self._fast, pixels, labels, adversary, (self.done + 1) / self.steps)
        loss = nn.functional.cross_entropy(self._fast(pixels), labels)
        self.optimizer.zero_grad()
        _backward(loss)
        # A replay would keep a plain number for ever, and the schedule is slow on a tensor.
        (settings,) = self.optimizer.param_groups
        scheduled, settings["lr"] = settings["lr"], self._rate
        self.optimizer.step()
        settings["lr"] = scheduled
        self._loss += loss.detach()
        return ()

    def _end_epoch(self) -> None:
        loss = self._loss.cpu() / self.batches.per_epoch
        self._loss.zero_()
        if not loss.isfinite():
            raise BenchError(f"{self.caption}: the loss is not finite. Lower the recipe's rate.")
        if time.monotonic() - self._saved_at >= self.device.seconds_between_saves:
            saved = io.BytesIO()
            torch.save({key: part.state_dict() for key, part in self._parts().items()}, saved)
            write_atomically(self.state_file, saved.getvalue())
            self._saved_at = time.monotonic()
        say(f"{self.caption}: loss {loss:.3f}")

    def _resume(self) -> None:
        try:
            state = torch.load(self.state_file, map_location="cpu", weights_only=True)
        except Exception:
            raise BenchError(
                f"{self.state_file} is damaged. Delete it to train from the start."
            ) from None
        for key, part in self._parts().items():
            part.load_state_dict(state[key])
        say(f"{self.name}: resuming after epoch {self.done // self.batches.per_epoch}.")

    def _parts(self) -> dict[str, Any]:
        return {"model": self.model, "optimizer": self.optimizer, "schedule": self.schedule}


def _with_passes(model: Classifier, batches: Batches) -> Classifier:
    """A quicker form of the model, in training mode, that shares its weights."""
    device = batches.device
    model.to(device.torch_device).eval()
    example = model.normalized(batches.example())
    with seeded(0, device):
        network = apply_passes(model.network, passes_for(device), example, training=True)
    return model.train().around(network).train()


@runs_model_code
def _backward(loss: Tensor) -> None:
    loss.backward()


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
