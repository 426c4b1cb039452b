"""Which axes of a grid threads may share: steps that differ along them must not meet."""

from typing import Any

from jax._src import core
from jax._src.pallas import core as pallas
from jax._src.state import indexing

from pliant._jax.pallas import bodies
from pliant._jax.pallas.kernels import Kernel

# In order, atomics are atomic and always give the same bits, and prints come as the grid runs.
_NEED_ORDER = {"atomic_rmw", "atomic_cas", "mgpu_atomic_store", "debug_print", "debug_callback"}
_KEEP_VALUE = ("convert_element_type", "multiple_of")


def parallel_axes(kernel: Kernel) -> list[int]:
    if _NEED_ORDER & bodies.primitives_in(kernel.body) or _reduces_by_copy(kernel.body):
        return []
    written = bodies.written_in(kernel.body)
    declared, proved = set(kernel.declared_parallel), set(range(len(kernel.grid)))
    for position, ref in enumerate(kernel.body.invars):
        if ref not in written:
            continue
        if position >= kernel.first_scratch:
            proved &= set(range(_first_axis_that_carries(kernel, ref)))
        elif (
            position < kernel.scalars or (block := kernel.blocks[position - kernel.scalars]) is None
        ):
            proved = set()
        else:
            apart, used = _axes_of(block, len(kernel.grid))
            proved &= apart
            # One core would run such a kernel right, whatever it declares.
            declared &= (
                declared if block.has_trivial_window() and _addresses_parts(kernel, ref) else used
            )
    return sorted(declared | proved)


def _reduces_by_copy(jaxpr: Any) -> bool:
    return any(
        equation.params.get("reduction_op") is not None
        or equation.params.get("add") is True
        or any(map(_reduces_by_copy, core.jaxprs_in_params(equation.params)))
        for equation in jaxpr.eqns
    )


def _addresses_parts(kernel: Kernel, ref: Any) -> bool:
    return not any(_overwrites(equation, ref) for equation in kernel.body.eqns)


def _axes_of(block: Any, rank: int) -> tuple[set[int], set[int]]:
    """The grid axes along which no two blocks overlap, and all that the index map may use."""
    jaxpr = bodies.opened(block.index_map_jaxpr)
    axes = {variable: axis for axis, variable in enumerate(jaxpr.invars[:rank])}
    apart = set()
    if len(jaxpr.outvars) == len(block.block_shape):
        for result, kind in zip(jaxpr.outvars, block.block_shape, strict=True):
            is_tiled = isinstance(kind, (pallas.Blocked, pallas.Squeezed))
            if is_tiled and isinstance(result, core.Var) and result in axes:
                apart.add(axes[result])
    needed = {result for result in jaxpr.outvars if isinstance(result, core.Var)}
    for equation in reversed(jaxpr.eqns):
        if needed.intersection(equation.outvars):
            needed |= {operand for operand in equation.invars if isinstance(operand, core.Var)}
    return apart, {axis for variable, axis in axes.items() if variable in needed}


def _overwrites(equation: Any, ref: Any) -> bool:
    """Whether it is `ref[...] = value`."""
    if equation.primitive.name != "swap" or equation.invars[0] is not ref:
        return False
    return len(equation.invars) == 2 and all(
        isinstance(transform, indexing.NDIndexer)
        and core.definitely_equal_shape(transform.get_indexer_shape(), ref.aval.shape)
        for transform in equation.params["tree"].unflatten(())
    )


def _first_axis_that_carries(kernel: Kernel, scratch: Any) -> int:
    """Along the axes before it, the scratch is overwritten before it is read."""
    program_ids: dict[Any, int] = {}
    at_start: dict[Any, int] = {}  # true if all axes from this one on are at 0

    def known(table: dict[Any, int], operand: Any) -> int | None:
        return table.get(operand) if isinstance(operand, core.Var) else None

    for equation in bodies.equations_of(kernel.body):
        name, operands = equation.primitive.name, equation.invars
        if any(operand is scratch for operand in operands):
            if _starts_by_overwriting([equation], scratch):
                return len(kernel.grid)
            if name != "cond" or len(equation.params["branches"]) != 2:
                return 0
            branch = bodies.opened(equation.params["branches"][1])
            inner = branch.invars[[x is scratch for x in operands[1:]].index(True)]
            resets = _starts_by_overwriting(bodies.equations_of(branch), inner)
            return (known(at_start, operands[0]) or 0) if resets else 0
        if name == "program_id":
            program_ids[equation.outvars[0]] = kernel.axis_of_program_id(equation.params["axis"])
        elif name == "eq" and isinstance(operands[1], core.Literal) and operands[1].val == 0:
            if (axis := known(program_ids, operands[0])) is not None:
                at_start[equation.outvars[0]] = axis
        elif name in ("and", *_KEEP_VALUE):
            axes = [axis for x in operands if (axis := known(at_start, x)) is not None]
            if len(axes) == len(operands):
                at_start[equation.outvars[0]] = min(axes)
    return len(kernel.grid)


def _starts_by_overwriting(equations: Any, ref: Any) -> bool:
    first = next((x for x in equations if any(operand is ref for operand in x.invars)), None)
    return first is not None and _overwrites(first, ref) and not bodies.is_used(first)
