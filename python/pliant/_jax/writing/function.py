"""The functions, values and types of a module's text."""

import functools
import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from jax._src import core, dtypes, source_info_util

from pliant._jax.printing import MOST_PRINTED_ELEMENTS
from pliant._jax.tracing.expressions import Dim, is_symbolic, text_of
from pliant._jax.tracing.jaxprs import Jaxpr

_ELEMENT_TYPES = {
    np.dtype(bool): "i1",
    np.dtype(dtypes.bfloat16): "bf16",
    **{np.dtype(f"float{bits}"): f"f{bits}" for bits in (16, 32, 64)},
    **{np.dtype(f"int{bits}"): f"i{bits}" for bits in (8, 16, 32, 64)},
    **{np.dtype(f"uint{bits}"): f"ui{bits}" for bits in (8, 16, 32, 64)},
}
_INDEX = np.dtype(np.int64)


class DeclinedError(Exception):
    """The program has something that only JAX can lower."""


def require(condition: object) -> None:
    if not condition:
        raise DeclinedError


class Type(NamedTuple):
    """Never compare symbolic sizes here: that would record a guard."""

    shape: Sequence[Dim]
    dtype: np.dtype[Any]
    text: str


class Value(NamedTuple):
    name: str
    type: Type


def tensor(shape: Sequence[Dim], dtype: Any) -> Type:
    require(dtype in _ELEMENT_TYPES)
    sizes = "".join(["?x" if is_symbolic(size) else f"{size}x" for size in shape])
    return Type(shape, dtype, f"tensor<{sizes}{_ELEMENT_TYPES[dtype]}>")


def _type_of(aval: Any) -> Type:
    require(isinstance(aval, core.ShapedArray) and aval.sharding.mesh.empty)
    return tensor(aval.shape, aval.dtype)


def _listed(types: Sequence[Type]) -> str:
    return ", ".join([type.text for type in types])


@functools.lru_cache
def _escaped(path: str) -> str:
    return re.sub(rb'[^ -~]|["\\]', lambda byte: b"\\%02X" % byte[0][0], os.fsencode(path)).decode()


# Takes a Function, the operands and the primitive's parameters, and gives one result or a list.
Rule = Callable[..., Value | list[Value]]


class Module:
    def __init__(self, rules: Mapping[core.Primitive, Rule]) -> None:
        self.rules = rules
        self.lines: list[str] = []
        self._names: dict[Jaxpr, str] = {}

    def add(self, jaxpr: Jaxpr, name: str | None = None) -> str:
        """Writes the function unless it is there, and gives its name."""
        if jaxpr not in self._names:
            self._names[jaxpr] = name = name or f"f{len(self._names)}"
            lines = Function(self).write(jaxpr, name)
            self.lines += lines
        return self._names[jaxpr]


class Function:
    """What a rule writes to. `results` are the types that its equation gives."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self.results: list[Type] = []
        self._lines: list[str] = []
        self._location = ""
        self._shapes: dict[tuple[str, ...], Value] = {}

    def write(self, closed: Jaxpr, name: str) -> list[str]:
        jaxpr = closed.jaxpr
        values = {x: Value(f"%a{i}", _type_of(x.aval)) for i, x in enumerate(jaxpr.invars)}
        arguments = ", ".join([f"{x.name}: {x.type.text}" for x in values.values()])
        for x, constant in zip(jaxpr.constvars, closed.consts, strict=True):
            values[x] = self.constant(constant, _type_of(x.aval))

        def read(x: Any) -> Value:
            is_literal = isinstance(x, core.Literal)
            return self.constant(x.val, _type_of(x.aval)) if is_literal else values[x]

        for equation in jaxpr.eqns:
            require(equation.primitive in self.module.rules)
            frame = source_info_util.user_frame(equation.source_info.traceback)
            self._location = (
                f' loc("{_escaped(frame.file_name)}":{frame.start_line}:0)' if frame else ""
            )
            self.results = [_type_of(x.aval) for x in equation.outvars]
            rule = self.module.rules[equation.primitive]
            made = rule(self, *map(read, equation.invars), **equation.params)
            values.update(
                zip(equation.outvars, made if isinstance(made, list) else [made], strict=True)
            )
        results = [*map(read, jaxpr.outvars)]
        types = _listed([x.type for x in results])
        returned = f"{', '.join(x.name for x in results)} : {types}" if results else ""
        header = f"func.func @{name}({arguments}) -> ({types}) {{"
        return [header, *self._lines, f"return {returned}", "}"]

    def ops(self, text: str, operands: Sequence[Value], types: Sequence[Type]) -> list[Value]:
        """`text` has a `{}` for each operand."""
        name = f"%{len(self._lines)}"
        defines = f"{name}:{len(types)} = " if types else ""
        signature = f"({_listed([x.type for x in operands])}) -> ({_listed(types)})"
        op = text.format(*[x.name for x in operands])
        self._lines.append(f"{defines}{op} : {signature}{self._location}")
        return [Value(f"{name}#{i}", type) for i, type in enumerate(types)]

    def op(self, name: str, *operands: Value, clauses: str = "", type: Type | None = None) -> Value:
        text = f"{name} {'{}, ' * len(operands)}{clauses}"
        return self.ops(text, operands, [type or self.results[0]])[0]

    def constant(self, value: Any, type: Type) -> Value:
        require(np.size(value) <= MOST_PRINTED_ELEMENTS and "?" not in type.text)
        array = np.asarray(value, type.dtype)
        is_listed = type.dtype == bool or array.size == 0
        elements = str(array.tolist()).lower() if is_listed else f'"0x{array.tobytes().hex()}"'
        name = f"%{len(self._lines)}"
        self._lines.append(f"{name} = stablehlo.constant dense<{elements}> : {type.text}")
        return Value(name, type)

    def size(self, size: Dim, dtype: np.dtype[Any]) -> Value:
        text = f'stablehlo.custom_call @pliant.size() {{{{value = "{text_of(size)}"}}}}'
        return self.ops(text, (), [tensor((), dtype)])[0]

    def shape(self, sizes: Sequence[Dim]) -> Value:
        """The sizes as a vector."""
        key = tuple(map(text_of, sizes))
        if key not in self._shapes:
            type = tensor((len(sizes),), _INDEX)
            if not any(map(is_symbolic, sizes)):
                made = self.constant(sizes, type)
            elif len(sizes) == 1:
                made = self.op("stablehlo.reshape", self.size(sizes[0], _INDEX), type=type)
            else:
                parts = [self.shape((size,)) for size in sizes]
                made = self.op("stablehlo.concatenate", *parts, clauses="dim = 0", type=type)
            self._shapes[key] = made
        return self._shapes[key]
