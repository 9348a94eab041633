"""Machine code for one pass over the rows: check each, and add its terms to its group's sums.

The loop is built with llvmlite, the compiler under Numba. That takes hundredths of a second, so
nothing needs caching on disk, and no source text is generated or run.
"""

import ctypes
import math
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache, reduce
from threading import Lock
from typing import Any, NamedTuple

import llvmlite.binding as llvm
import numpy as np
from llvmlite import ir

from exactbayes.data.engines.tracing import NotCompiled, Step
from exactbayes.numerics.arrays import Array, blocks
from exactbayes.statistics.array_rows import SMALL_COUNT, log_factorials

WIDTH = 8

_DOUBLE, _INTEGER, _FLAG = ir.DoubleType(), ir.IntType(64), ir.IntType(1)
_DOUBLES, _INTEGERS = ir.VectorType(_DOUBLE, WIDTH), ir.VectorType(_INTEGER, WIDTH)
_BYTES = ir.IntType(8).as_pointer()
_MANTISSA_BITS = 52
_AHEAD = 256
# The time to compile grows with them.
_MOST_AGGREGATES = 64
_ARITHMETIC = {
    "add": "fadd",
    "subtract": "fsub",
    "multiply": "fmul",
    "divide": "fdiv",
    "negative": "fneg",
}
_LOGIC = {"bitwise_and": "and_", "bitwise_or": "or_", "invert": "not_"}
_COMPARISONS = {
    "less": "<",
    "less_equal": "<=",
    "greater": ">",
    "greater_equal": ">=",
    "equal": "==",
}
_INTRINSICS = {name: name for name in ("floor", "sqrt", "exp", "sin", "cos")}
_INTRINSICS |= {"power": "pow", "absolute": "fabs"}
_IN_LIBM = {"tan": "tan", "arctan": "atan", "gammaln": "lgamma"}
_compiling = Lock()


class Aggregate(NamedTuple):
    # "sum", "min" or "max".
    function: str
    term: int


class Program(NamedTuple):
    """Conditions and terms are places in `steps`."""

    steps: tuple[Step, ...]
    # NumPy's type for each column. The last is the keys'.
    types: tuple[str, ...]
    # The loop stops at a row that is neither valid nor droppable. A valid one may not count.
    valid: int
    droppable: int
    counts: int
    aggregates: tuple[Aggregate, ...]
    # Rows without groups are dealt out to this many, a power of two; otherwise it is 0.
    lanes: int


def line_length(aggregates: int) -> int:
    """A group's sums are padded to whole vectors."""
    return (
        1 << (aggregates - 1).bit_length()
        if aggregates <= WIDTH
        else -(-aggregates // WIDTH) * WIDTH
    )


def run(
    program: Program, columns: Sequence[Array], offset: int, size: int, spreads: Sequence[Array]
) -> tuple[Array, int]:
    """Each aggregate for the `size` keys from `offset` on, and how many rows were dropped.

    The columns must be contiguous, and of the program's types.
    """
    if len(columns[0]) < WIDTH or len(program.aggregates) > _MOST_AGGREGATES:
        raise NotCompiled
    try:
        with _compiling:
            function, _engine = _compiled(program, len(spreads))
    except OSError:  # the system forbids making memory executable
        raise NotCompiled from None
    # The spare group comes last. A line that starts a cache line never straddles two.
    shape = size + 1, line_length(len(program.aggregates))
    memory = np.zeros(math.prod(shape) + WIDTH)
    totals = memory[-memory.ctypes.data // 8 % WIDTH :][: math.prod(shape)].reshape(shape)
    for k, aggregate in enumerate(program.aggregates):
        if aggregate.function != "sum":
            totals[:, k] = np.inf if aggregate.function == "min" else -np.inf
    by_group = [np.append(np.broadcast_to(x, size), 0.0) for x in spreads]
    arrays = [*columns, *by_group, log_factorials(), totals]
    addresses = (ctypes.c_void_p * len(arrays))(*(x.ctypes.data for x in arrays))
    if (dropped := function(addresses, len(columns[0]), offset, size)) < 0:
        raise NotCompiled
    return totals[:size, : len(program.aggregates)].T.copy(), dropped


@lru_cache(maxsize=128)
def _compiled(program: Program, spreads: int) -> tuple[Any, Any]:
    """The function, and the engine that owns its code."""
    machine = _target().create_target_machine(
        llvm.get_host_cpu_name(), _features(), opt=2, jit=True
    )
    module = llvm.parse_assembly(str(_Writer(program, spreads).module))
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(2))
    passes.getModulePassManager().run(module, passes)
    engine = llvm.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    signature = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, *[ctypes.c_int64] * 3)
    return signature(engine.get_function_address("add_rows")), engine


@cache
def _target() -> Any:
    llvm.check_jit_execution()
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_triple(llvm.get_process_triple())


def _features() -> str:
    return str(llvm.get_host_cpu_features().flatten())


def _all(kind: Any, value: float) -> Any:
    return ir.Constant(kind, [value] * kind.count)


def _places(places: Iterable[int]) -> Any:
    listed = list(places)
    return ir.Constant(ir.VectorType(ir.IntType(32), len(listed)), listed)


class _Writer:
    """Writes `add_rows(arrays, rows, offset, groups)`, which gives −1 if it stops at a row.

    Each turn takes `WIDTH` rows as one vector. A row that does not count goes to a spare group, so
    the only branch is the one that stops.
    """

    def __init__(self, program: Program, spreads: int) -> None:
        self.module, self._program = ir.Module(), program
        self._values: dict[int, Any] = {}
        arguments = [_BYTES.as_pointer(), _INTEGER, _INTEGER, _INTEGER]
        function = ir.Function(self.module, ir.FunctionType(_INTEGER, arguments), "add_rows")
        arrays, rows, offset, groups = function.args
        entry, check, add, stop, end = (function.append_basic_block() for _ in range(5))
        b = self._builder = ir.IRBuilder(entry)
        *self._arrays, self._factorials, totals = (
            b.load(b.gep(arrays, [_INTEGER(k)])) for k in range(len(program.types) + spreads + 2)
        )
        last, offset, groups = b.sub(rows, _INTEGER(WIDTH)), self._wide(offset), self._wide(groups)
        b.branch(check)

        b.position_at_end(check)
        done, dropped = b.phi(_INTEGER), b.phi(_INTEGERS)
        # The last turn steps back to stay inside the arrays, and skips the rows that are done.
        self._start = b.select(b.icmp_signed("<", done, last), done, last)
        row = b.add(self._wide(self._start), ir.Constant(_INTEGERS, list(range(WIDTH))))
        is_new = b.icmp_signed(">=", row, self._wide(done))
        if program.lanes:
            slot = b.and_(row, _all(_INTEGERS, program.lanes - 1))
        else:
            slot = b.sub(self._stored(len(program.types) - 1), offset)
        is_valid = b.and_(self._condition(program.valid), b.icmp_unsigned("<", slot, groups))
        passes = b.bitcast(b.or_(is_valid, self._condition(program.droppable)), ir.IntType(WIDTH))
        b.cbranch(b.icmp_signed("==", passes, passes.type(-1)), add, stop)

        b.position_at_end(add)
        self._counts = b.and_(b.and_(is_valid, is_new), self._condition(program.counts))
        self._slot = b.select(self._counts, slot, groups)
        self._add_terms(totals)
        now_done = b.add(done, _INTEGER(WIDTH))
        now_dropped = b.add(dropped, b.zext(b.and_(b.not_(is_valid), is_new), _INTEGERS))
        for value, first, later in (
            (done, _INTEGER(0), now_done),
            (dropped, _all(_INTEGERS, 0), now_dropped),
        ):
            value.add_incoming(first, entry)
            value.add_incoming(later, add)
        b.cbranch(b.icmp_signed("<", now_done, rows), check, end)

        ir.IRBuilder(stop).ret(_INTEGER(-1))
        b.position_at_end(end)
        b.ret(reduce(b.add, self._each(now_dropped)))

    def _add_terms(self, totals: Any) -> None:
        """Transposed, the terms give a vector for each row, which is added to its group's line."""
        b, aggregates = self._builder, self._program.aggregates
        size = line_length(len(aggregates))
        padded = [*aggregates, *[aggregates[0]] * (size - len(aggregates))]
        starts = [b.mul(slot, _INTEGER(size)) for slot in self._each(self._slot)]
        for part in blocks(size, WIDTH):
            own = padded[part]
            kind = ir.VectorType(_DOUBLE, len(own))
            by_row = self._interleaved([self._number(x.term) for x in own])
            for k, start in enumerate(starts):
                terms = b.shuffle_vector(
                    by_row, by_row, _places(range(k * len(own), (k + 1) * len(own)))
                )
                place = self._address(totals, kind, b.add(start, _INTEGER(part.start)))
                before = b.load(place, align=1)
                after = b.fadd(before, terms)
                for function in sorted({x.function for x in own} - {"sum"}):
                    is_it = ir.Constant(
                        ir.VectorType(_FLAG, len(own)), [x.function == function for x in own]
                    )
                    after = b.select(is_it, self._extreme(function, before, terms), after)
                b.store(after, place, align=1)

    def _interleaved(self, vectors: list[Any]) -> Any:
        if len(vectors) == 1:
            return vectors[0]
        even, odd = self._interleaved(vectors[::2]), self._interleaved(vectors[1::2])
        size = even.type.count
        return self._builder.shuffle_vector(
            even, odd, _places(k // 2 + k % 2 * size for k in range(2 * size))
        )

    def _extreme(self, function: str, x: Any, y: Any) -> Any:
        b = self._builder
        return b.select(b.fcmp_ordered("<" if function == "min" else ">", x, y), x, y)

    def _each(self, vector: Any) -> list[Any]:
        return [self._builder.extract_element(vector, _INTEGER(k)) for k in range(WIDTH)]

    def _joined(self, values: list[Any]) -> Any:
        vector = ir.Constant(ir.VectorType(values[0].type, WIDTH), None)
        for k, value in enumerate(values):
            vector = self._builder.insert_element(vector, value, _INTEGER(k))
        return vector

    def _wide(self, value: Any) -> Any:
        return self._joined([value] * WIDTH)

    def _address(self, array: Any, kind: Any, index: Any) -> Any:
        """Of a vector that starts at this element of an array."""
        b = self._builder
        return b.bitcast(
            b.gep(b.bitcast(array, kind.element.as_pointer()), [index]), kind.as_pointer()
        )

    def _gathered(self, array: Any, indices: Any) -> Any:
        b = self._builder
        doubles = b.bitcast(array, _DOUBLE.as_pointer())
        return self._joined([b.load(b.gep(doubles, [k])) for k in self._each(indices)])

    def _stored(self, column: int) -> Any:
        """These rows of a column, as doubles or 64-bit integers."""
        b, dtype = self._builder, np.dtype(self._program.types[column])
        if dtype.kind == "f":
            element, widen = _DOUBLE if dtype.itemsize == 8 else ir.FloatType(), b.fpext
        else:
            element, widen = ir.IntType(8 * dtype.itemsize), b.sext if dtype.kind == "i" else b.zext
        kind = ir.VectorType(element, WIDTH)
        value = b.load(self._address(self._arrays[column], kind, self._start), align=1)
        # A turn is too long for the processor to look ahead by itself. This never faults.
        ahead = self._address(self._arrays[column], kind, b.add(self._start, _INTEGER(_AHEAD)))
        options = map(ir.IntType(32), (0, 3, 1))  # to be read, kept near, as data
        self._call("llvm.prefetch.p0", b.bitcast(ahead, _BYTES), *options, returns=ir.VoidType())
        if dtype.kind == "b":
            value = b.icmp_unsigned("!=", value, _all(kind, 0))
        return widen(value, _DOUBLES if dtype.kind == "f" else _INTEGERS)

    def _number(self, place: int) -> Any:
        value = self._value(place)
        return value if value.type == _DOUBLES else self._builder.uitofp(value, _DOUBLES)

    def _condition(self, place: int) -> Any:
        if (value := self._value(place)).type != _DOUBLES:
            return value
        return self._builder.fcmp_unordered("!=", value, _all(_DOUBLES, 0.0))

    def _value(self, place: int) -> Any:
        if place not in self._values:
            self._values[place] = self._step(*self._program.steps[place])
        return self._values[place]

    def _step(self, operation: str, operands: tuple[Any, ...]) -> Any:
        b = self._builder
        match operation:
            case "number":
                return _all(_DOUBLES, float.fromhex(operands[0]))
            case "column":
                value = self._stored(operands[0])
                return value if value.type == _DOUBLES else b.sitofp(value, _DOUBLES)
            case "is exact":
                # From −2^53 to 2^53. An unsigned integer from 2^63 up looks negative here.
                lift = 0 if self._program.types[operands[0]] == "uint64" else 1 << 53
                lifted = b.add(self._stored(operands[0]), _all(_INTEGERS, lift))
                return b.icmp_unsigned("<=", lifted, _all(_INTEGERS, lift + (1 << 53)))
            case "spread":
                return self._gathered(
                    self._arrays[len(self._program.types) + operands[0]], self._slot
                )
            case "where":
                return b.select(self._condition(operands[0]), *map(self._number, operands[1:]))
        if operation in _LOGIC:
            return getattr(b, _LOGIC[operation])(*map(self._condition, operands))
        x = [*map(self._number, operands)]
        if operation in _ARITHMETIC:
            return getattr(b, _ARITHMETIC[operation])(*x)
        if operation in _COMPARISONS:
            return b.fcmp_ordered(_COMPARISONS[operation], *x)
        match operation:
            case "not_equal":
                return b.fcmp_unordered("!=", *x)
            case "minimum" | "maximum":  # NumPy's give NaN if either is
                is_nan = b.fcmp_unordered("uno", x[0], x[0])
                return b.select(is_nan, x[0], self._extreme(operation[:3], *x))
            case "log factorial":
                count = b.fptosi(b.select(self._counts, x[0], _all(_DOUBLES, 0.0)), _INTEGERS)
                return self._gathered(
                    self._factorials, b.and_(count, _all(_INTEGERS, SMALL_COUNT - 1))
                )
            case "exponent" | "mantissa":
                return self._part_of_float(operation, x[0])
        if operation in _INTRINSICS:
            return self._call(f"llvm.{_INTRINSICS[operation]}.v{WIDTH}f64", *x)
        return self._joined([self._call(_IN_LIBM[operation], y) for y in self._each(x[0])])

    def _part_of_float(self, part: str, x: Any) -> Any:
        """The e or the m of x = m · 2^e, where m is from √½ to √2. For normal floats above 0."""
        b = self._builder
        bits, width = b.bitcast(x, _INTEGERS), _all(_INTEGERS, _MANTISSA_BITS)
        exponent = b.ashr(b.sub(bits, b.bitcast(_all(_DOUBLES, 0.5**0.5), _INTEGERS)), width)
        if part == "exponent":
            return b.sitofp(b.trunc(exponent, ir.VectorType(ir.IntType(32), WIDTH)), _DOUBLES)
        return b.bitcast(b.sub(bits, b.shl(exponent, width)), _DOUBLES)

    def _call(self, name: str, *x: Any, returns: Any = None) -> Any:
        signature = ir.FunctionType(returns or x[0].type, [y.type for y in x])
        function = self.module.globals.get(name) or ir.Function(self.module, signature, name)
        return self._builder.call(function, x)
