import threading
import time

import pytest
import torch
from small_models import Wrapped, digits, prepare, threat, trained_net

from benchmark.evaluation.attacking import survivors
from benchmark.speed.attack_threads import in_attack_threads


@pytest.fixture(autouse=True)
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


def test_random_draws_fall_as_in_one_thread_even_if_the_first_pool_is_slow():
    def work(delay, on_step):
        time.sleep(delay)
        drawn = torch.rand(3)
        on_step()
        return drawn

    def draws(threads):
        torch.manual_seed(0)
        return torch.stack(list(in_attack_threads(work, [0.05, 0, 0.02, 0, 0], threads)))

    assert torch.equal(draws(2), draws(1))


def test_each_thread_has_half_the_cores_and_the_caller_keeps_all():
    assert list(in_attack_threads(lambda *_: torch.get_num_threads(), [0, 1], 2)) == [1, 1]
    later = []
    thread = threading.Thread(target=lambda: later.append(torch.get_num_threads()))
    thread.start()
    thread.join()
    assert later == [torch.get_num_threads()] == [2]


@pytest.mark.parametrize("failing", [0, 1])
def test_an_error_in_one_thread_stops_the_other(failing):
    finished = []

    def work(pool, on_step):
        for _ in range(3 if pool == failing else 2000):
            on_step()
            time.sleep(0.005)
        if pool == failing:
            raise MemoryError
        finished.append(pool)

    with pytest.raises(MemoryError):
        list(in_attack_threads(work, [0, 1], 2))
    assert not finished


def test_outcomes_are_the_same_in_one_thread_and_in_two():
    pixels, labels = digits()

    def outcomes(threads):
        prepared = prepare(trained_net(), pixels, labels, attack_threads=threads)
        assert prepared.searcher.attack_threads == threads
        pgd = threat(method="pgd", levels=[0.05, 0.1], steps=5, reach=0.5, repeats=2)
        return survivors(prepared, pgd, pixels, labels, prepared.correct(pixels, labels), seed=0)

    assert torch.equal(outcomes(1), outcomes(2))


def test_a_model_that_cannot_be_traced_gets_one_thread():
    net = Wrapped(trained_net(), after=lambda x: x if x.sum() > 0 else x + 0)
    assert prepare(net, *digits()).searcher.attack_threads == 1
