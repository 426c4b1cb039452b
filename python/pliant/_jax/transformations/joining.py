"""Joins the modules of several traces into one, which chooses between them by size.

The compiler requires valid shapes even of a branch that is not taken, unless they depend on data.
So each branch copies the symbols to data-dependent ones of its own, and its module is rewritten to
use those. For `x[1:] if n > 0 else x`, in outline:

    func @main(%x: f32[n])
      case max(1 - n, 0)
        { define_size $1 = n;  call @branch0(%x as f32[$1]) as f32[max(n - 1, 0)] }
        { define_size $2 = n;  call @branch1(%x as f32[0]) as f32[max(n - 1, 0)] }
"""

import io
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from jax._src.interpreters import mlir
from jax._src.lib.mlir import ir
from jax._src.lib.mlir.dialects import func, hlo

from pliant._jax.lowering.modules import Module
from pliant._jax.tracing import emit_call, is_data_symbol
from pliant._native import Constraint, Size

Shape = Sequence[Size]
# The shape of a result of the joined module. None stands for a size that depends on data.
OpenShape = Sequence[Size | None]
# Takes an array, its shape, and an equal shape that is spelt in other symbols.
Fit = Callable[[Any, Shape, Shape], Any]


@dataclass(frozen=True)
class Branch:
    """A module, with its shapes in the symbols that it was traced with."""

    module: Module
    arguments: Sequence[Shape]
    results: Sequence[Shape]
    # Maps its own symbols and the joined module's to data-dependent ones that no other branch has.
    aliases: Mapping[str, Size]


def join(
    branches: Sequence[Branch],
    index: Size,
    arguments: Sequence[Shape],
    results: Sequence[OpenShape],
) -> Module:
    """Returns a module that runs the branch at `index`, and uses up the branches' modules.

    The first branch must have the given `arguments`. Wherever a branch is chosen, its shapes must
    have the same values as the given ones.
    """
    with branches[0].module.mlir.context as context, ir.Location.unknown():
        joined = ir.Module.create()
        callees = [_adopt(joined, context, branch, place) for place, branch in enumerate(branches)]
        with ir.InsertionPoint(joined.body):
            main = _declare_main(callees[0], len(arguments), results)
        with ir.InsertionPoint(main.add_entry_block()):
            exits = _Results(main.type.results, results)
            case = hlo.CaseOp(exits.types, _emit(index, np.int32), num_branches=len(branches))
            for region, branch, callee in zip(case.regions, branches, callees, strict=True):
                with ir.InsertionPoint(region.blocks.append()):
                    fit = _view if branch is branches[0] else _copy
                    values = _call(branch, callee, main.arguments, arguments, fit)
                    hlo.return_(exits.leave_branch(values, branch, fit))
            first_free = sum(len(branch.aliases) for branch in branches) + 1
            func.return_(exits.gather(case.results, first_free))
    return Module(joined, tuple(x for branch in branches for x in branch.module.callbacks))


def _adopt(joined: Any, context: Any, branch: Branch, place: int) -> Any:
    """Moves the branch's functions into the joined module, and returns its `main`."""
    module = branch.module.mlir
    if module.context != context:
        bytecode = io.BytesIO()
        module.operation.write_bytecode(bytecode)
        module = ir.Module.parse(bytecode.getvalue())
    rewrites: dict[str, tuple[str, type[Size | Constraint]]] = {
        "pliant.size": ("value", Size),
        "pliant.define_size": ("name", Size),
        "pliant.check_size": ("constraint", Constraint),
    }

    def rename(op: Any) -> Any:
        if op.name == "stablehlo.custom_call":
            target = op.attributes["call_target_name"].value
            if target in rewrites:
                name, parse = rewrites[target]
                renamed = parse(op.attributes[name].value).substitute(branch.aliases)
                op.attributes[name] = ir.StringAttr.get(str(renamed))
        return ir.WalkResult.ADVANCE

    module.operation.walk(rename)
    name = mlir.merge_mlir_modules(joined, f"branch{place}", module)
    return ir.SymbolTable(joined.operation)[name]


def _declare_main(general: Any, count: int, results: Sequence[OpenShape]) -> Any:
    """Takes the arrays that the general branch takes, and is offered the same ones to overwrite."""
    first = len(general.type.inputs) - count
    arrays = general.type.results[len(general.type.results) - len(results) :]
    types = [_type(shape, x) for shape, x in zip(results, arrays, strict=True)]
    main: Any = func.FuncOp("main", (general.type.inputs[first:], types))
    donor: dict[str, Any] = {"jax.buffer_donor": ir.BoolAttr.get(True)}
    main.arg_attrs = [
        ir.DictAttr.get(donor if "jax.buffer_donor" in x or "tf.aliasing_output" in x else {})
        for x in list(general.arg_attrs)[first:]
    ]
    return main


def _call(
    branch: Branch, callee: Any, arrays: Sequence[Any], shapes: Sequence[Shape], fit: Fit
) -> list[Any]:
    """Defines the branch's symbols, and returns the arrays that its module gives."""
    for name, alias in branch.aliases.items():
        if not is_data_symbol(name):
            emit_call("define_size", [_emit(Size(name))], name=str(alias))
    operands = []
    for place, kind in enumerate(callee.type.inputs[: len(callee.type.inputs) - len(arrays)]):
        if kind == hlo.TokenType.get():  # Pliant runs effects in order, whatever their tokens.
            operands.append(hlo.create_token())
        else:
            name = callee.arg_attrs[place]["jax.global_constant"].value
            operands += emit_call("size", (), [kind], value=str(branch.aliases[name]))
    for array, old, new in zip(arrays, shapes, branch.arguments, strict=True):
        operands.append(fit(array, old, _renamed(new, branch)))
    values = list(func.CallOp(callee.type.results, callee.sym_name.value, operands).results)
    return values[len(values) - len(branch.results) :]


class _Results:
    """Takes the results out of the branches.

    A size that depends on data cannot leave its branch. So a result with one is put in a cell, and
    the branch returns such sizes as integers in its place.
    """

    def __init__(self, types: Sequence[Any], shapes: Sequence[OpenShape]) -> None:
        self._results = list(zip(types, shapes, strict=True))
        self.types = []  # of what a branch returns
        for place, (kind, shape) in enumerate(self._results):
            if None in shape:
                nothing = mlir.ir_constant(np.zeros([0] * len(shape), bool))
                empty = hlo.convert(_type([Size("0")] * len(shape), kind), nothing)
                emit_call("put", [empty], cell=f"result{place}", mode="start")
            self.types += [_scalar_type(np.int64)] * shape.count(None) or [kind]

    def leave_branch(self, values: Sequence[Any], branch: Branch, fit: Fit) -> list[Any]:
        returned = []
        for place, (_, shape) in enumerate(self._results):
            own = _renamed(branch.results[place], branch)
            if None in shape:
                emit_call("put", [values[place]], cell=f"result{place}", mode="replace")
                returned += [_emit(x) for x, size in zip(own, shape, strict=True) if size is None]
            else:
                returned.append(fit(values[place], own, [x for x in shape if x is not None]))
        return returned

    def gather(self, returned: Sequence[Any], first_free: int) -> list[Any]:
        results, remaining = [], iter(enumerate(returned, first_free))
        for place, (kind, shape) in enumerate(self._results):
            if None not in shape:
                results.append(next(remaining)[1])
                continue
            sizes = []
            for size in shape:
                if size is None:
                    number, count = next(remaining)
                    emit_call("define_size", [count], name=f"${number}")
                sizes.append(size or Size(f"${number}"))
            results += emit_call("get", [_vector(sizes)], [kind], cell=f"result{place}")
        return results


def _view(array: Any, old: Shape, new: Shape) -> Any:
    """Spells an array's shape in another way, without a copy."""
    if list(map(str, old)) == list(map(str, new)):
        return array
    if any(str(a).isdigit() != str(b).isdigit() for a, b in zip(old, new, strict=True)):
        return _copy(array, old, new)  # A view would require of every call that the two are equal.
    return hlo.dynamic_reshape(_type(new, array.type), array, _vector(new))


def _copy(array: Any, old: Shape, new: Shape) -> Any:
    """As `_view`, but it pads by the difference, which is 0, and so requires nothing."""
    if list(map(str, old)) == list(map(str, new)):
        return array
    gaps = _vector([Size(f"{b} - ({a})") for a, b in zip(old, new, strict=True)])
    none = _vector([Size("0")] * len(new))
    fill = hlo.convert(_type((), array.type), mlir.ir_constant(np.False_))
    return hlo.dynamic_pad(_type(new, array.type), array, fill, none, gaps, none)


def _renamed(shape: Shape, branch: Branch) -> Shape:
    return [size.substitute(branch.aliases) for size in shape]


def _type(shape: OpenShape, like: Any) -> Any:
    dynamic = ir.ShapedType.get_dynamic_size()
    dims = [int(text) if text.isdigit() else dynamic for text in map(str, shape)]
    return ir.RankedTensorType.get(dims, like.element_type)


def _scalar_type(dtype: Any) -> Any:
    return ir.RankedTensorType.get((), mlir.dtype_to_ir_type(np.dtype(dtype)))


def _emit(size: Size, dtype: Any = np.int64) -> Any:
    return emit_call("size", (), [_scalar_type(dtype)], value=str(size))[0]


def _vector(sizes: Shape) -> Any:
    one = ir.RankedTensorType.get((1,), mlir.dtype_to_ir_type(np.dtype(np.int64)))
    return hlo.concatenate([hlo.reshape(one, _emit(size)) for size in sizes], mlir.i64_attr(0))
