import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import exactbayes as eb


@pytest.mark.parametrize("count", [0, 5, 300_000])
@pytest.mark.parametrize("support", ["(0, 1)", "1..10"])
def test_the_text_holds_the_librarys_draws_exactly(command, count, support):
    result = command("sample", "3*x^2", "--support", support, "-n", count, "--seed", 4)
    assert (result.status, result.err) == (0, "")
    expected = eb.from_density("3*x**2", support).sample(count, rng=4)
    assert_array_equal(np.array(result.out.split(), expected.dtype), expected)


def test_a_log_density_a_cdf_and_the_steps(command):
    first = command("sample", "-x", "--log", "--support", "(0, inf)", "--seed", 1, "--explain")
    second = command("sample", "1 - exp(-x)", "--cdf", "--support", "(0, inf)", "--seed", 1)
    draws = [[float(line) for line in result.out.split()] for result in (first, second)]
    assert draws[0] == pytest.approx(draws[1], rel=1e-10)
    assert len(draws[0]) == 10
    assert "log(1 - u)" in first.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["1/x", "--support", "(1, inf)"], "not integrable"),
        (["x", "-n", "2.5"], "whole number"),
        (["x", "--seed", "-1"], "rng = -1"),
        (["x", "--log", "--cdf"], "together"),
    ],
)
def test_refusals(command, arguments, message):
    result = command("sample", *arguments)
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
    assert message in result.err


@pytest.mark.slow
@pytest.mark.parametrize("output", ["text", "binary"])
def test_an_endless_stream_starts_at_once_and_ends_quietly_with_its_reader(output):
    words = ["sample", "x", "--support", "(0, 1)", "-n", "1e15", "--seed", "1", "--format", output]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-m", "exactbayes", *words], **pipes) as process:
        start = process.stdout.read(80)
        process.stdout.close()
        assert process.stderr.read() == b""
    first = np.frombuffer(start)[0] if output == "binary" else float(start.split()[0])
    assert first == eb.from_density("x", (0, 1)).sample(rng=1)
