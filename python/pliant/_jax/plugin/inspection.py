"""`jax.debug.inspect_array_sharding` in a program for several devices.

JAX leaves a custom call `InspectSharding` in the module, and expects the compiler to call back with
the sharding that it has chosen there. Shardy's passes run in Python (shardy.py) and treat that call
as elementwise, so they write the answer on it:

    stablehlo.custom_call @InspectSharding(%x) {sdy.sharding = <@mesh, [{"rows"}, {}]>, ...}

This module reports each such sharding, and removes the call.
"""

import dataclasses
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
from jax._src import debugging
from jax._src.interpreters import mlir
from jax._src.lib import xla_client
from jax._src.lib.mlir import ir
from jax._src.lib.mlir.dialects import sdy

from pliant._jax.platforms import PLATFORM

# JAX's callbacks by the `backend_config` of their calls. A lowered program keeps its own alive.
_callbacks: weakref.WeakValueDictionary[bytes, Callable[[Any], None]] = (
    weakref.WeakValueDictionary()
)


def install() -> None:
    primitive = debugging.inspect_sharding_p
    generic = mlir._lowerings[primitive]

    def rule(context: Any, *args: Any, **parameters: Any) -> Any:
        kept = context.module_context.keepalives
        count = len(kept)
        results = generic.rule(context, *args, **parameters)
        for callback in kept[count:]:
            _callbacks[xla_client.encode_inspect_sharding_callback(callback)] = callback
        return results

    mlir._platform_specific_lowerings[PLATFORM][primitive] = dataclasses.replace(generic, rule=rule)


def report_shardings(module: Any, has_shardings: bool) -> Any:
    """Returns the op of the module, or of a copy without the calls."""
    if not (_callbacks and _calls_in(module)):
        return module
    if not has_shardings:
        raise NotImplementedError(
            "on Pliant, inspect_array_sharding within jit needs Shardy to choose the shardings: "
            "leave jax_use_shardy_partitioner on, and use no AUTO sharding"
        )
    copy = module.clone(ip=False)
    for call in _calls_in(copy):
        _callbacks[call.attributes["backend_config"].value_bytes](_sharding_of(call, copy))
        call.results[0].replace_all_uses_with(call.operands[0])
        call.erase()
    return copy


def _calls_in(module: Any) -> list[Any]:
    calls = []

    def visit(op: Any) -> Any:
        is_call = op.name == "stablehlo.custom_call"
        if is_call and op.attributes["call_target_name"].value == "InspectSharding":
            calls.append(op)
        return ir.WalkResult.ADVANCE

    module.walk(visit)
    return calls


def _sharding_of(call: Any, module: Any) -> Any:
    """Converts Shardy's annotation to XLA's form, which lists the devices tile by tile."""
    if "sdy.sharding" not in call.attributes:
        return xla_client.HloSharding.replicate()
    (annotation,) = sdy.TensorShardingPerValueAttr(call.attributes["sdy.sharding"]).shardings
    sharding: Any = sdy.TensorShardingAttr(annotation)
    mesh = sharding.mesh_or_ref
    if isinstance(mesh, ir.FlatSymbolRefAttr):
        mesh = ir.SymbolTable(module)[mesh.value].attributes["mesh"]
    mesh = sdy.MeshAttr(mesh)
    sizes = {axis.name: axis.size for axis in map(sdy.MeshAxisAttr, mesh.axes)}
    # Where each device of the mesh stands along each of its axes.
    places = dict(zip(sizes, np.indices(tuple(sizes.values())), strict=True))
    tiles, counts = np.zeros(tuple(sizes.values()), int), []
    for dimension in map(sdy.DimensionShardingAttr, sharding.dimension_shardings):
        counts.append(1)
        for axis in map(sdy.AxisRefAttr, dimension.axes):
            outer, size = _part_of(axis, sizes[axis.name])
            inner = sizes[axis.name] // (outer * size)
            tiles = tiles * size + places[axis.name] // inner % size
            counts[-1] *= size
    if not tiles.any():
        return xla_client.HloSharding.replicate()
    devices = np.array(mesh.device_ids or range(tiles.size))
    copies = tiles.size // int(np.prod(counts))
    message = xla_client.OpSharding()
    message.type = xla_client.OpSharding.Type.OTHER
    message.tile_assignment_devices = devices[np.argsort(tiles, None, stable=True)].tolist()
    message.tile_assignment_dimensions = [*counts, copies] if copies > 1 else counts
    message.replicate_on_last_tile_dim = copies > 1
    return xla_client.HloSharding.from_proto(message)


def _part_of(axis: Any, whole: int) -> tuple[int, int]:
    """Shardy may name one factor of a mesh's axis. This gives the factor before it, and its own."""
    if axis.sub_axis_info is None:
        return 1, whole
    part = sdy.SubAxisInfoAttr(axis.sub_axis_info)
    return part.pre_size, part.size
