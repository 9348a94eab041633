"""Two operations that Numba cannot express by itself: 128-bit arithmetic and short vectors."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from exactbayes.numerics.inversion_table import DEGREE, rise

LANES = 4


def _multiply_add(context: Any, a: Any, b: Any, c: Any) -> Any:
    """a · b + c in 128 bits. Each is a (high, low) pair."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        wide, narrow = ir.IntType(128), ir.IntType(64)

        def joined(pair: Any) -> Any:
            high, low = (builder.zext(x, wide) for x in cgutils.unpack_tuple(builder, pair))
            return builder.or_(builder.shl(high, wide(64)), low)

        a, b, c = map(joined, arguments)
        result = builder.add(builder.mul(a, b), c)
        parts = [builder.trunc(x, narrow) for x in (builder.lshr(result, wide(64)), result)]
        return context.make_tuple(builder, signature.return_type, parts)

    pair = types.UniTuple(types.uint64, 2)
    return pair(pair, pair, pair), generate


class _Vector:
    """Lets `rise` write its own vector instructions."""

    def __init__(self, builder: Any, value: Any) -> None:
        self.builder, self.value = builder, value

    def __add__(self, other: "_Vector") -> "_Vector":
        return _Vector(self.builder, self.builder.fadd(self.value, other.value))

    def __mul__(self, other: "_Vector") -> "_Vector":
        return _Vector(self.builder, self.builder.fmul(self.value, other.value))


def _evaluate_lanes(context: Any, rows: Any, row: Any, s: Any, out: Any, k: Any) -> Any:
    """out[j] = the polynomial in rows[row[j]] at s[j], for j from k to k + 3."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        *arrays, k = arguments
        rows, row, s, out = (
            context.make_array(kind)(context, builder, array).data
            for kind, array in zip(signature.args, arrays, strict=False)
        )

        def at(data: Any, index: Any, length: int) -> Any:
            vector = ir.VectorType(ir.DoubleType(), length)
            return builder.bitcast(builder.gep(data, [index]), vector.as_pointer())

        def shuffled(a: Any, b: Any, *order: int) -> Any:
            return builder.shuffle_vector(a, b, ir.VectorType(ir.IntType(32), len(order))(order))

        numbers = [
            builder.load(builder.gep(row, [builder.add(k, k.type(j))])) for j in range(LANES)
        ]
        starts = [builder.mul(number, k.type(DEGREE + 1)) for number in numbers]
        c: list[Any] = []
        # Transpose the four rows, two coefficients at a time.
        for power in range(0, DEGREE + 1, 2):
            pairs = [
                builder.load(at(rows, builder.add(x, k.type(power)), 2), align=8) for x in starts
            ]
            even, odd = (shuffled(pairs[j], pairs[j + 2], 0, 1, 2, 3) for j in (0, 1))
            c += [_Vector(builder, shuffled(even, odd, j, j + 4, j + 2, j + 6)) for j in (0, 1)]
        x = c[0] + rise(c, _Vector(builder, builder.load(at(s, k, LANES), align=8)))
        builder.store(x.value, at(out, k, LANES), align=8)
        return context.get_dummy_value()

    return types.none(rows, row, s, out, types.int64), generate


multiply_add = intrinsic(_multiply_add)
evaluate_lanes = intrinsic(_evaluate_lanes)
