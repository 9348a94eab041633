"""The bound on SymPy's work."""

import multiprocessing
import sys
from concurrent.futures import ThreadPoolExecutor
from operator import getitem

import pytest
import sympy as sp

from exactbayes.symbolic.expressions.budget import GAVE_UP, attempt

x = sp.Symbol("x")
HUGE = (x + 2) ** 9999 * (x - 1) ** 9999


@pytest.mark.slow
def test_giving_up_is_told_from_having_no_method():
    assert attempt(20_000, sp.expand, HUGE) is GAVE_UP
    assert attempt(10**7, sp.solve, sp.cos(x) - x, x) is None
    assert attempt(10**6, sp.expand, (x + 1) ** 2) == x**2 + 2 * x + 1


def test_errors_that_are_not_sympy_s_pass():
    with pytest.raises(KeyError):
        attempt(100, getitem, {}, "missing")


def test_the_least_count_that_suffices_does_not_depend_on_earlier_work():
    def suffices(calls):
        return attempt(calls, sp.factor, x**4 - 1) is not GAVE_UP

    low, high = 0, 2**17
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if suffices(middle) else (middle, high)
    attempt(10**6, sp.factor, x**4 - 1)
    attempt(5_000, sp.expand, HUGE)
    assert suffices(high)
    assert not suffices(low)


def test_threads_get_their_own_results_and_the_tracer_stays(capfd):
    tracer = sys.gettrace()
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda n: attempt(10**6, sp.diff, x**n, x), range(2, 6)))
    assert results == [n * x ** (n - 1) for n in range(2, 6)]
    assert attempt(100, sp.expand, HUGE) is GAVE_UP
    assert sys.gettrace() is tracer
    assert capfd.readouterr() == ("", "")


def give_up():
    assert attempt(100, sp.expand, HUGE) is GAVE_UP


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_has_a_helper_of_its_own():
    give_up()
    child = multiprocessing.get_context("fork").Process(target=give_up)
    child.start()
    child.join()
    assert child.exitcode == 0
    give_up()
