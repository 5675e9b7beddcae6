"""Doing tasks on Dask. Models and images travel with the tasks; workers never touch the store."""

import logging
import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

from benchmark.evaluation.evaluator import Evaluator
from benchmark.hardware.device import Device, choose_device
from benchmark.messages.console import say
from benchmark.messages.errors import BenchError, import_extra
from benchmark.running.request import Request
from benchmark.running.tasks import Failure, Task, attempt
from benchmark.zoo.models import PackedModel

CONNECT_SECONDS = 10
QUEUED_PER_WORKER = 2

# Attacks draw from torch's global generator, so a process does one task at a time.
_one_at_a_time = threading.Lock()
_evaluators: dict[Device, Evaluator] = {}


def _work(method: str, arguments: dict[str, Any], model: PackedModel, device: str | None) -> Any:
    with _one_at_a_time:
        try:
            hardware = choose_device(os.environ.get("BENCH_WORKER_DEVICE") or device)
        except BenchError as error:
            return Failure(str(error))
        if hardware not in _evaluators:
            _evaluators[hardware] = Evaluator(hardware)
        return attempt(_evaluators[hardware], method, arguments | {"model": model})


def _held(model: PackedModel) -> PackedModel:
    return model


class Cluster:
    def __init__(self, client: Any, device: str | None) -> None:
        self.client, self.device = client, device

    def results(self, tasks: Iterable[Task]) -> Iterator[tuple[Any, Any]]:
        from distributed import KilledWorker, as_completed

        queue, running = iter(tasks), as_completed(loop=self.client.loop)
        tags: dict[str, Any] = {}
        identity, held = None, None
        while True:
            room = QUEUED_PER_WORKER * max(1, len(self.client.nthreads()))
            while len(tags) < room and (task := next(queue, None)):
                arguments = dict(task.arguments)
                if (model := arguments.pop("model")).identity != identity:
                    # A task, not scattered data: the scheduler can make it again if a worker dies.
                    identity, held = model.identity, self._submit(_held, model)
                future = self._submit(_work, task.method, arguments, held, self.device)
                tags[future.key] = task.tag
                running.add(future)
            if not tags:
                return
            future = next(running)
            try:
                result = future.result()
            except KilledWorker:
                result = Failure(
                    "Several workers in a row died on this model. Give them more memory."
                )
            except Exception as error:
                raise BenchError(
                    f"The cluster failed: {type(error).__name__}: {error}. Finished work is kept. "
                    "Check that it is up and has this version of rnae-bench, and run again."
                ) from error
            yield tags.pop(future.key), result

    def _submit(self, function: Any, *arguments: Any) -> Any:
        return self.client.submit(function, *arguments, pure=False)


@contextmanager
def open_cluster(request: Request) -> Iterator[Cluster]:
    distributed = import_extra("distributed", "dask")
    import dask

    with ExitStack() as stack:
        stack.enter_context(
            dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"})
        )
        if request.scheduler:
            if request.workers or "," in (request.device or ""):
                raise BenchError("With --scheduler, the cluster sets its own workers and GPUs.")
            target, device = request.scheduler, request.device
        else:
            target, device = stack.enter_context(_local_cluster(distributed, request)), None
        try:
            client = distributed.Client(target, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise BenchError(f"Cannot reach the Dask scheduler {target}: {error}") from None
        stack.enter_context(client)
        if not client.nthreads():
            say("The cluster has no workers yet; waiting for one.")
        yield Cluster(client, device)


def _local_cluster(distributed: Any, request: Request) -> Any:
    devices = [
        str(choose_device(name.strip()).torch_device)
        for name in (request.device or "auto").split(",")
    ]
    count = request.workers or len(devices)
    threads = str(max(1, torch.get_num_threads() // count))
    workers = {
        index: {
            "cls": distributed.Nanny,
            "options": {
                "host": "127.0.0.1",
                "dashboard_address": "127.0.0.1:0",
                "nthreads": 1,
                "memory_limit": 0,
                "silence_logs": logging.ERROR,
                # Ctrl-C reaches the whole process group. The client alone answers it.
                "preload": ["import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)"],
                "env": {
                    "BENCH_WORKER_DEVICE": devices[index % len(devices)],
                    "OMP_NUM_THREADS": threads,
                    "MKL_NUM_THREADS": threads,
                },
            },
        }
        for index in range(count)
    }
    options = {
        "host": "127.0.0.1",
        "port": 0,
        "dashboard": False,
        "dashboard_address": "127.0.0.1:0",
    }
    scheduler = {"cls": distributed.Scheduler, "options": options}
    return distributed.SpecCluster(workers, scheduler, silence_logs=logging.ERROR)
