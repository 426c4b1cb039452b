"""Compiles Pallas kernels by lowering them to ordinary loops of loads and stores.

There is no compiler for kernels alone. The body is traced again with the contents of each ref as a
value, inside loops over the grid. A kernel that doubles blocks of 8 elements becomes, roughly:

    def body(x_ref, out_ref):               for i in range(grid):
        out_ref[...] = 2 * x_ref[...]   =>      block = load(x, start=8 * i, size=8)
                                                out = store(out, 2 * block, start=8 * i)

The compiler then fuses and vectorises this like any program, and updates `out` in place.

    kernels    reads the parameters of `pl.pallas_call` and `pl.kernel`
    bodies     finds which refs a body reads and writes
    ops        the primitives `load` and `store`, and a few more
    views      the elements that a ref and its indices name
    ramps      recognises index arrays that are slices
    memory     reads and writes the elements of a view
    access     one step of the grid, with the checks of `check_kernels`
    rules      the meaning of each Pallas primitive, and `copies` for the asynchronous ones
    evaluate   traces a body, passing the contents of refs through its control flow
    parallel   finds the axes of the grid whose steps can run in parallel
    grid       builds the loops

Only this module is imported with Pliant. Pallas is slow to import, so the others wait until a
kernel is lowered.
"""

import contextlib
import copy
import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

import jax
from jax._src.interpreters import mlir

from pliant._jax.imports import after_import
from pliant._jax.lowering.rules import is_for_pliant
from pliant._jax.tracing import depends_on_data, has_size, hooks, is_symbolic

# Whether `check_kernels` is on. It is part of the key of JAX's caches, so a change lowers again.
is_checking = jax.make_user_context(False)


@contextlib.contextmanager
def check_kernels() -> Iterator[None]:
    """Within the `with` block, Pallas kernels run with checks that the hardware lacks.

    A call raises if a kernel goes out of bounds, reads memory that it has not written, or has two
    parallel steps use one place that either of them writes.
    """
    with is_checking(True):
        yield


def install() -> None:
    """Arranges for the hooks to be registered when the user imports Pallas."""
    after_import("jax._src.pallas.core", _allow_symbolic_sizes)
    after_import("jax._src.pallas.mosaic.tpu_info", _hook_tpu_info)
    after_import(
        "jax._src.pallas.pallas_call", lambda module: _replace_lowering(module.pallas_call_p)
    )
    after_import("jax._src.pallas.mpmd", lambda module: _replace_lowering(module.mpmd_map_p))


def install_for_plugin() -> None:
    """Plain `jax.jit` has no hooks, so `emit_pipeline` learns of the device from JAX's table."""

    def describe_devices(tpu_info: Any) -> None:
        for kind in ("cpu", "cuda"):
            tpu_info.registry.setdefault(kind, functools.partial(_placeholder_tpu, tpu_info))

    after_import("jax._src.pallas.mosaic.tpu_info", describe_devices)


def _replace_lowering(primitive: Any) -> None:
    """Lowers the primitive here if the module is for Pliant, and otherwise as JAX does."""
    default = mlir._lowerings[primitive]

    def rule(context: Any, *operands: Any, **params: Any) -> Any:
        if params["interpret"] or not is_for_pliant(context):
            return default.rule(context, *operands, **params)
        from pliant._jax.pallas import grid, kernels

        kernel = kernels.READERS[primitive.name](**params, operand_count=len(operands))
        return mlir.lower_fun(functools.partial(grid.run, kernel))(context, *operands)

    mlir._lowerings[primitive] = dataclasses.replace(default, rule=rule)


def is_known(bound: object) -> bool:
    """Whether a bound of a grid follows from the sizes of the arguments."""
    return not depends_on_data(bound) if has_size([bound]) else isinstance(bound, int)


def _allow_symbolic_sizes(core: Any) -> None:
    """Lets blocks and grids keep their symbols. A grid bound that is data becomes an operand."""
    hooks.instead_of(core.dynamic_shapes_export_enabled)(lambda _: True)

    @hooks.instead_of(core.unzip_dynamic_grid_bounds)
    def _(_: Any, grid_spec: Any) -> Any:
        fixed = copy.copy(grid_spec)
        fixed.grid = tuple(size if is_known(size) else None for size in grid_spec.grid)
        return fixed, tuple(size for size in grid_spec.grid if not is_known(size))

    @hooks.instead_of(core.GridMapping.num_dynamic_grid_bounds.fget)
    def _(_: Any, mapping: Any) -> int:
        return sum(not is_known(size) for size in mapping.grid)

    @hooks.instead_of(core.CostEstimate.__post_init__)
    def _(check: Any, estimate: Any) -> None:
        if not any(map(is_symbolic, vars(estimate).values())):
            check(estimate)


def _placeholder_tpu(tpu_info: Any) -> Any:
    """Describes a TPU to `emit_pipeline`, which asks only for a tiling that changes no result.

    This chip has SparseCores, so that a kernel for them gets as far as Pliant's own error.
    """
    return tpu_info.get_tpu_info_for_chip(tpu_info.ChipVersion.TPU_V6E, 1)


def _hook_tpu_info(tpu_info: Any) -> None:
    hooks.instead_of(tpu_info.get_tpu_info)(lambda _: _placeholder_tpu(tpu_info))
