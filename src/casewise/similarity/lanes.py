"""SIMD values for Numba kernels: one number for each of `LANES` cases, held in registers.

LLVM splits these vectors to fit whatever processor it compiles for. The arithmetic also accepts
plain numbers, so one formula serves a block of cases and a single pair.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, register_model

LANES = 32
CELLS = 16

_INT = ir.IntType(32)
_INTS = ir.VectorType(_INT, LANES)
_FLOATS = ir.VectorType(ir.FloatType(), LANES)


class _Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Lanes) -> None:
        super().__init__(manager, kind, _FLOATS if kind.dtype == types.float32 else _INTS)


def _spread(builder: Any, value: Any) -> Any:
    empty = ir.Constant(ir.VectorType(value.type, LANES), None)
    first = builder.insert_element(empty, value, _INT(0))
    return builder.shuffle_vector(first, empty, ir.Constant(_INTS, None))


def _call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def _address(context: Any, builder: Any, kind: Any, array: Any, offset: Any) -> Any:
    return builder.gep(context.make_array(kind)(context, builder, array).data, [offset])


def _arithmetic(emit: Callable[..., Any], *kinds: Any, dtype: Any = types.float32) -> Any:
    """Type `emit` on float32 operands, spreading plain numbers if any operand has lanes."""
    wide = any(isinstance(kind, _Lanes) for kind in kinds)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        operands = []
        for kind, value in zip(kinds, values, strict=True):
            if not isinstance(kind, _Lanes):
                value = context.cast(builder, value, kind, types.float32)
                value = _spread(builder, value) if wide else value
            operands.append(value)
        return emit(builder, *operands)

    return (_Lanes(dtype) if wide else dtype)(*kinds), generate


def _choose(builder: Any, left: Any, right: Any, below: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", left, right), below, otherwise)


@intrinsic
def if_below(_: Any, left: Any, right: Any, below: Any, otherwise: Any) -> Any:
    return _arithmetic(_choose, left, right, below, otherwise)


@intrinsic
def minimum(_: Any, left: Any, right: Any) -> Any:
    return _arithmetic(lambda builder, a, b: _choose(builder, a, b, a, b), left, right)


@intrinsic
def maximum(_: Any, left: Any, right: Any) -> Any:
    return _arithmetic(lambda builder, a, b: _choose(builder, b, a, a, b), left, right)


@intrinsic
def plus(_: Any, left: Any, right: Any) -> Any:
    return _arithmetic(lambda builder, a, b: builder.fadd(a, b), left, right)


@intrinsic
def minus(_: Any, left: Any, right: Any) -> Any:
    return _arithmetic(lambda builder, a, b: builder.fsub(a, b), left, right)


@intrinsic
def times(_: Any, left: Any, right: Any) -> Any:
    return _arithmetic(lambda builder, a, b: builder.fmul(a, b), left, right)


@intrinsic
def over(_: Any, left: Any, right: Any) -> Any:
    return _arithmetic(lambda builder, a, b: builder.fdiv(a, b), left, right)


def _function(builder: Any, name: str, *values: Any) -> Any:
    suffix = f"v{LANES}f32" if values[0].type == _FLOATS else "f32"
    return _call(builder, f"llvm.{name}.{suffix}", values[0].type, *values)


@intrinsic
def apart(_: Any, left: Any, right: Any) -> Any:
    """|left - right|"""
    return _arithmetic(lambda b, x, y: _function(b, "fabs", b.fsub(x, y)), left, right)


@intrinsic
def exp(_: Any, value: Any) -> Any:
    return _arithmetic(lambda builder, a: _function(builder, "exp", a), value)


@intrinsic
def raised(_: Any, base: Any, power: Any) -> Any:
    return _arithmetic(lambda builder, a, b: _function(builder, "pow", a, b), base, power)


@intrinsic
def truncate(_: Any, value: Any) -> Any:
    def emit(builder: Any, a: Any) -> Any:
        return builder.fptosi(a, _INTS if a.type == _FLOATS else _INT)

    return _arithmetic(emit, value, dtype=types.int32)


@intrinsic
def look_up(_: Any, table: Any, start: Any, index: Any) -> Any:
    """table[start + index] for a flat float32 table, where `index` holds whole numbers."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        row = _address(context, builder, table, values[0], values[1])
        if not isinstance(index, _Lanes):
            return builder.load(builder.gep(row, [builder.fptosi(values[2], _INT)]))
        indices = builder.fptosi(values[2], _INTS)
        result = ir.Constant(_FLOATS, None)
        for lane in map(_INT, range(LANES)):
            value = builder.load(builder.gep(row, [builder.extract_element(indices, lane)]))
            result = builder.insert_element(result, value, lane)
        return result

    return index(table, types.intp, index), generate


@intrinsic
def load(_: Any, array: Any, row: Any) -> Any:
    """Row number `row` of a contiguous array whose last dimension is `LANES`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        offset = builder.mul(values[1], values[1].type(LANES))
        start = _address(context, builder, array, values[0], offset)
        vector = context.get_value_type(signature.return_type)
        return builder.load(builder.bitcast(start, vector.as_pointer()), align=4)

    return _Lanes(array.dtype)(array, types.intp), generate


@intrinsic
def store(_: Any, array: Any, row: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        offset = builder.mul(values[1], values[1].type(LANES))
        start = _address(context, builder, array, values[0], offset)
        builder.store(values[2], builder.bitcast(start, values[2].type.as_pointer()), align=4)

    return types.void(array, types.intp, lanes), generate


@intrinsic
def add(_: Any, left: Any, right: Any) -> Any:
    """The sum of two integer vectors."""
    return left(left, right), lambda _, builder, __, values: builder.add(*values)


@intrinsic
def extreme(_: Any, left: Any, right: Any, is_larger: Any) -> Any:
    """The larger or the smaller of two integer vectors, lane by lane."""

    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        larger, smaller = (
            _call(builder, f"llvm.{name}.v{LANES}i32", _INTS, *values[:2])
            for name in ("smax", "smin")
        )
        return builder.select(values[2], larger, smaller)

    return left(left, right, types.boolean), generate


@intrinsic
def lowest(_: Any, lanes: Any) -> Any:
    """The smallest integer."""

    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return _call(builder, f"llvm.vector.reduce.smin.v{LANES}i32", _INT, values[0])

    return types.int32(lanes), generate


@intrinsic
def lane_of(_: Any, lanes: Any, value: Any) -> Any:
    """The first lane that holds an integer."""

    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        equal = builder.icmp_signed("==", values[0], _spread(builder, values[1]))
        bits = builder.zext(builder.bitcast(equal, ir.IntType(LANES)), ir.IntType(64))
        return builder.cttz(bits, ir.IntType(1)(0))

    return types.int64(lanes, types.int32), generate


@intrinsic
def unequal(_: Any, left: Any, right: Any) -> Any:
    """A bit for each lane in which two float vectors differ. NaN differs from everything."""

    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        differs = builder.fcmp_unordered("!=", *values)
        return builder.zext(builder.bitcast(differs, ir.IntType(LANES)), ir.IntType(64))

    return types.int64(left, right), generate


@intrinsic
def first_bit(_: Any, bits: Any) -> Any:
    return bits(bits), lambda _, builder, __, values: builder.cttz(values[0], ir.IntType(1)(1))


def _entries(context: Any, builder: Any, table: Any, indices: Any) -> Any:
    """table[indices], for bytes. AVX2 has one instruction for it, which LLVM does not find."""
    if "+avx2" in context.codegen().magic_tuple()[2].split(","):
        twice = builder.shuffle_vector(table, table, ir.Constant(_INTS, list(range(LANES))))
        return _call(builder, "llvm.x86.avx2.pshuf.b", indices.type, twice, indices)
    found = ir.Constant(indices.type, None)
    for lane in map(_INT, range(LANES)):
        entry = builder.extract_element(table, builder.extract_element(indices, lane))
        found = builder.insert_element(found, entry, lane)
    return found


@intrinsic
def sum_of_entries(_: Any, tables: Any, cells: Any, row: Any, rows: Any) -> Any:
    """Σ_i tables[i, cells[row + rows[i], lane]], on bytes, for sums of up to 15 bits."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        byte, shorts = ir.IntType(8), ir.VectorType(ir.IntType(16), LANES)

        def vector(kind: Any, array: Any, at: Any, size: int) -> Any:
            start = _address(context, builder, kind, array, builder.mul(at, at.type(size)))
            return builder.load(
                builder.bitcast(start, ir.VectorType(byte, size).as_pointer()), align=1
            )

        total = cgutils.alloca_once_value(builder, ir.Constant(shorts, None))
        count = context.make_array(rows)(context, builder, values[3]).nitems
        with cgutils.for_range(builder, count) as loop:
            step = builder.load(_address(context, builder, rows, values[3], loop.index))
            table = vector(tables, values[0], loop.index, CELLS)
            indices = vector(cells, values[1], builder.add(values[2], step), LANES)
            found = _entries(context, builder, table, indices)
            builder.store(builder.add(builder.load(total), builder.zext(found, shorts)), total)
        return builder.zext(builder.load(total), _INTS)

    return _Lanes(types.int32)(tables, cells, types.intp, rows), generate
