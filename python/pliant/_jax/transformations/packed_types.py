"""Passes arrays of 2 and 4 bits between XLA and a program as arrays of bytes.

XLA packs several such elements into a byte, and a program has each in the low bits of its own. So
`int4[8]` is `uint8[8]` on its way through an FFI call.
"""

from typing import Any

import jax.numpy as jnp
from jax._src.interpreters import mlir
from jax._src.lib.mlir import ir
from jax._src.lib.mlir.dialects import hlo

_BITS = {"int2": 2, "uint2": 2, "int4": 4, "uint4": 4, "float4_e2m1fn": 4}


def _with_elements(value: Any, element_type: Any) -> Any:
    return ir.RankedTensorType.get(value.type.shape, element_type)


def unpacked_type(aval: Any) -> Any:
    return aval.update(dtype=jnp.dtype(jnp.uint8)) if aval.dtype.name in _BITS else aval


def unpack(value: Any, aval: Any) -> Any:
    if (bits := _BITS.get(aval.dtype.name)) is None:
        return value
    unsigned = hlo.bitcast_convert(_with_elements(value, ir.IntegerType.get_unsigned(bits)), value)
    return hlo.convert(_with_elements(value, ir.IntegerType.get_unsigned(8)), unsigned)


def pack(value: Any, aval: Any) -> Any:
    """`aval` is the type of the packed array."""
    if (bits := _BITS.get(aval.dtype.name)) is None:
        return value
    unsigned = hlo.convert(_with_elements(value, ir.IntegerType.get_unsigned(bits)), value)
    return hlo.bitcast_convert(_with_elements(value, mlir.dtype_to_ir_type(aval.dtype)), unsigned)
