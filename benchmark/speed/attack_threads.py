"""Two pools attacked at once, each on half the cores.

Cores that share one small operator wait for each other and for Python; these do neither.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor

import torch

type OnStep = Callable[[], None]


def in_attack_threads[T, R](
    work: Callable[[T, OnStep], R], pools: Sequence[T], threads: int
) -> Iterator[R]:
    """Each pool's result, in order. `work` calls its second argument before every step.

    A pool starts only once the one before it has taken a step. So random starts, which come from
    torch's one generator, are drawn in the same order as in one thread.
    """
    if threads == 1 or len(pools) < 2:
        yield from (work(pool, lambda: None) for pool in pools)
        return
    cores, stopped = torch.get_num_threads(), threading.Event()
    errors: list[BaseException] = []

    def run(pool: T, started: threading.Event) -> R:
        def on_step() -> None:
            started.set()
            if stopped.is_set():
                raise CancelledError

        try:
            torch.get_num_threads()  # a thread's first call would overwrite what was set before it
            torch.set_num_threads(max(1, cores // threads))
            return work(pool, on_step)
        except BaseException as error:
            errors.append(error)
            stopped.set()
            raise errors[0] from None  # the cause, not the cancelling that followed it
        finally:
            started.set()

    running: deque[Future[R]] = deque()
    executor = ThreadPoolExecutor(threads)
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
        torch.set_num_threads(cores)  # what a new thread starts with
