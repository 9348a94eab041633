"""Quantiles and draws from inversion tables, the same at any size and on any number of threads."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from exactbayes.numerics.arrays import Array, blocks, in_threads, thread_count
from exactbayes.numerics.domains import PROBABILITY
from exactbayes.numerics.inversion_table import HALF, MANTISSA_BITS, UPPER, Solver, build_table
from exactbayes.numerics.kernels import may_compile

# Tails beyond these octaves hold three draws in 10⁸, and are tabulated when they are met.
_OCTAVES = 26
# From this many values on, the compiled kernels are worth loading.
_SMALLEST_COMPILED_JOB = 500_000
_PCG_MULTIPLIER = 0x2360ED051FC65DA44385DF649FCCF645
_NUMPY_BLOCK = 1 << 13


class Inverter:
    """Tabulates `solve` to 1e-12 in u and to `relative` in x."""

    def __init__(self, solve: Solver, relative: float) -> None:
        self._solve, self._relative = solve, relative
        exponents = HALF + 1 + np.arange(-_OCTAVES, 0)
        with np.errstate(all="ignore"):
            self._table = build_table(
                self._solve_once, np.r_[exponents, exponents + UPPER], relative
            )
        self.u_error = self._table.u_error

    def _solve_once(self, upper: Array, v: Array) -> Array:
        """Both tails must meet at one median, even if it lies in a gap."""
        return self._solve(upper & (v < 0.5), v)

    def quantiles(self, upper: bool, p: Array) -> Array:
        """Checks `p` too, because a separate pass would take as long as the look-up."""
        flat, out = np.ascontiguousarray(p).reshape(-1), np.empty(p.size)
        if p.size < _SMALLEST_COMPILED_JOB or not may_compile():
            PROBABILITY.require("p", p)
            self._in_numpy(upper, flat, out)
            return out.reshape(p.shape)[()]
        from exactbayes.numerics.kernels.inversion_kernels import look_up

        table = _OCTAVES, self._table.shortcuts, self._table.rows
        missed = _run(lambda part: look_up(*table, upper, flat[part], out[part]), out)
        if not PROBABILITY.holds(flat[missed]).all():
            PROBABILITY.require("p", p)
        out[missed] = self._in_numpy(upper, flat[missed], np.empty(missed.size))
        return out.reshape(p.shape)

    def draws(self, rng: np.random.Generator, count: int) -> Array:
        """`quantiles(False, rng.random(count))`, without holding the uniforms."""
        out = np.empty(count)
        is_large = count >= _SMALLEST_COMPILED_JOB and may_compile()
        if is_large and type(rng.bit_generator) is np.random.PCG64:
            self._draw_in_kernel(rng.bit_generator, out)
        else:
            for part in blocks(count, _SMALLEST_COMPILED_JOB):
                out[part] = self.quantiles(False, rng.random(out=out[part]))
        return out

    def _draw_in_kernel(self, source: np.random.PCG64, out: Array) -> None:
        from exactbayes.numerics.kernels.inversion_kernels import draw

        def after(steps: int) -> np.random.PCG64:
            copy = np.random.PCG64(0)
            copy.state = start
            return copy.advance(steps)

        def fill(part: slice) -> int:
            even, odd = (after(part.start + step).state["state"]["state"] for step in (1, 2))
            increment = start["state"]["inc"] * (_PCG_MULTIPLIER + 1)
            words = [
                divmod(x % (1 << 128), 1 << 64) for x in (even, odd, _PCG_MULTIPLIER**2, increment)
            ]
            table = _OCTAVES, self._table.shortcuts, self._table.rows
            return draw(*table, np.array(words, np.uint64), out[part])

        with source.lock:
            start: Any = source.state
            source.state = start | {"state": after(out.size).state["state"]}
        missed = _run(fill, out)
        uniforms = np.array([np.random.Generator(after(int(k))).random() for k in missed])
        out[missed] = self._in_numpy(False, uniforms, np.empty(missed.size))

    def _in_numpy(self, upper: bool, p: Array, out: Array) -> Array:
        if not p.size:
            return out
        v = np.abs(np.minimum(p, 1 - p))
        bits, sides = v.view(np.int64), (p > 0.5) != upper
        octave = (bits >> MANTISSA_BITS) + UPPER * sides
        table = self._table
        with np.errstate(all="ignore"):
            if (far := table.first_row.take(octave) == 0).any():
                out[far] = self._in_far_tails(octave[far], v[far])
                near = np.flatnonzero(~far)
                out[near] = self._in_numpy(upper, p[near], np.empty(near.size))
                return out
            for part in blocks(p.size, _NUMPY_BLOCK):
                out[part] = table.evaluate(octave[part], bits[part])
        return out

    def _in_far_tails(self, octave: Array, v: Array) -> Array:
        x = self._solve(octave >= UPPER, v)
        # Probability 0 and quantiles near the end of the floats have no cell to lie in.
        if (inside := (octave % UPPER > 0) & (np.abs(x) < 1e280)).any():
            table = build_table(self._solve, np.unique(octave[inside]), self._relative)
            x[inside] = table.evaluate(octave[inside], v[inside].view(np.int64))
        return x


def _run(fill: Callable[[slice], int], out: Array) -> Array:
    """Fill `out` a part at a time, on every core. Gives the positions that were left as NaN."""

    def missed(part: slice) -> Array:
        return part.start + np.flatnonzero(np.isnan(out[part]) if fill(part) else ())

    # Equal parts, the same number for each thread.
    threads = thread_count()
    size = math.ceil(out.size / (threads * math.ceil(out.size / (threads << 20))))
    return np.concatenate(list(in_threads(missed, blocks(out.size, size))))
