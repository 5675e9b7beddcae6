"""Two pools attacked at once, each on half the cores.

Cores that share one small operator wait for each other and for Python; these do neither.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor

import torch

type OnStep = Callable[[], None]
LANES = 2


def lane_count(device: torch.device) -> int:
    return LANES if device.type == "cpu" and torch.get_num_threads() % LANES == 0 else 1


def in_lanes[T, R](work: Callable[[T, OnStep], R], pools: Sequence[T], lanes: int) -> Iterator[R]:
    """Each pool's result, in order. `work` calls its second argument before every step.

    A pool starts only once the one before it has taken a step. So random starts, which come from
    torch's one generator, are drawn in the same order as without lanes.
    """
    if lanes == 1 or len(pools) < 2:
        yield from (work(pool, lambda: None) for pool in pools)
        return
    threads, stopped = torch.get_num_threads(), threading.Event()
    errors: list[BaseException] = []

    def run(pool: T, started: threading.Event) -> R:
        def on_step() -> None:
            started.set()
            if stopped.is_set():
                raise CancelledError

        try:
            torch.get_num_threads()  # a thread's first call would overwrite what was set before it
            torch.set_num_threads(threads // lanes)
            return work(pool, on_step)
        except BaseException as error:
            errors.append(error)
            stopped.set()
            raise errors[0] from None  # the cause, not the cancelling that followed it
        finally:
            started.set()

    running: deque[Future[R]] = deque()
    executor = ThreadPoolExecutor(lanes)
    try:
        for pool in pools:
            started = threading.Event()
            running.append(executor.submit(run, pool, started))
            started.wait()
            while running and running[0].done():
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        stopped.set()
        executor.shutdown()
        torch.set_num_threads(threads)  # what a new thread starts with
