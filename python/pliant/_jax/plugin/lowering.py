"""How JAX lowers for the `pliant` platform: as for `cpu`, with a few exceptions."""

import collections
import dataclasses
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax._src.export import _export
from jax._src.interpreters import mlir, pxla
from jax._src.lax.control_flow import conditionals
from jax.extend.core import Primitive

from pliant._jax import manifest
from pliant._jax.lowering.rules import SHARED_RULES, WITH_GENERIC_RULES
from pliant._jax.platforms import PLATFORM, is_plugin

Branches = tuple[tuple[str, ...] | None, ...]
# Runs an `Exported` on flat arguments, with one compile for all sizes.
CallExported = Callable[[jax.export.Exported, Sequence[Any]], list[Any]]


def install(call_exported: CallExported) -> None:
    tables: Any = mlir._platform_specific_lowerings
    own = {primitive: mlir._lowerings[primitive] for primitive in WITH_GENERIC_RULES}
    for primitive, rule in SHARED_RULES.items():
        own[primitive] = dataclasses.replace(mlir._lowerings[primitive], rule=rule)
    # This is no copy, since modules add rules for `cpu` whenever they are imported.
    tables[PLATFORM] = collections.ChainMap(own, tables["cpu"])
    _adjust_rule(conditionals.platform_index_p, "platforms", _share_cpu_branch)
    _adjust_rule(conditionals.cond_p, "branches_platforms", _share_cpu_branch)
    _adjust_rule(_export.call_exported_p, "exported", _accept_export)
    _keep_exports_polymorphic(call_exported)
    mlir._platforms_with_donation.append(PLATFORM)
    manifest.wrap(mlir, "lower_jaxpr_to_module", _warn_of_unusable_donations)


def _adjust_rule(primitive: Primitive, parameter: str, adjust: Any) -> None:
    """Has the generic rule see `adjust(value)` in place of a parameter's value."""
    generic = mlir._lowerings[primitive]

    def rule(context: Any, *args: Any, **parameters: Any) -> Any:
        if parameters.get(parameter) is not None:
            parameters[parameter] = adjust(parameters[parameter])
        return generic.rule(context, *args, **parameters)

    mlir._platform_specific_lowerings[PLATFORM][primitive] = dataclasses.replace(generic, rule=rule)


def _share_cpu_branch(branches: Branches) -> Branches:
    """`lax.platform_dependent` takes the branch for `cpu` unless it has one for `pliant`."""
    if any(PLATFORM in names for names in branches if names):
        return branches
    return tuple((*names, PLATFORM) if names and "cpu" in names else names for names in branches)


def _platform_taken_for_ours(exported: jax.export.Exported) -> str | None:
    """An export for `cpu` suits either device, and one for `cuda` suits the GPU."""
    for name in (PLATFORM, "cpu"):
        if name in exported.platforms:
            return name
    kind = str(jax.local_devices(backend=PLATFORM)[0].device_kind)
    return kind if kind in exported.platforms else None


def _accept_export(exported: jax.export.Exported) -> jax.export.Exported:
    taken = _platform_taken_for_ours(exported)
    if taken in (PLATFORM, None):
        return exported
    _export._ensure_backends_initialized(exported.platforms)
    platforms = tuple(PLATFORM if name == taken else name for name in exported.platforms)
    return dataclasses.replace(exported, platforms=platforms)


def _keep_exports_polymorphic(call_exported: CallExported) -> None:
    """Outside `jax.jit`, one compile serves every size. JAX would fix the sizes at each call."""
    primitive = _export.call_exported_p
    call_with_fixed_sizes: Any = primitive.impl

    def call(*args: Any, exported: jax.export.Exported) -> Any:
        # An Executable gives its results on the default platform.
        is_ours = is_plugin(_client_of_call(args)) and is_plugin(jax.local_devices()[0].client)
        if not (is_ours and _is_plainly_polymorphic(exported)):
            return call_with_fixed_sizes(*args, exported=exported)
        return call_exported(exported, args)

    primitive.def_impl(call)


def _is_plainly_polymorphic(exported: jax.export.Exported) -> bool:
    sizes = (size for aval in exported.in_avals for size in aval.shape)
    return (
        any(map(jax.export.is_symbolic_dim, sizes))
        and _platform_taken_for_ours(exported) is not None
        and exported.nr_devices == 1
        and not (exported.ordered_effects or exported.unordered_effects)
    )


def _client_of_call(args: tuple[Any, ...]) -> Any:
    for arg in args:
        if isinstance(arg, jax.Array) and arg.committed:
            return next(iter(arg.devices())).client
    return pxla.get_default_device().client


def _warn_of_unusable_donations(lower: Any, *args: Any, **options: Any) -> Any:
    """JAX is silent if a result has as many elements as a donor, but Pliant needs the same type."""
    lowered = lower(*args, **options)
    is_checked = PLATFORM in options["platforms"] and any(options["donated_args"])
    if is_checked and (unusable := _unusable_donors(lowered.module)):
        warnings.warn(
            f"Some donated buffers were not usable: {', '.join(unusable)}. "
            "Pliant needs a result of the same shape and element type for each.",
            stacklevel=3,
        )
    return lowered


def _unusable_donors(module: Any) -> list[str]:
    main: Any = mlir.ir.SymbolTable(module.operation)["main"]
    if "jax.buffer_donor" not in str(main.arg_attrs if "arg_attrs" in main.attributes else ""):
        return []
    donors = collections.Counter(
        str(type)
        for type, marks in zip(main.type.inputs, main.arg_attrs, strict=True)
        if "jax.buffer_donor" in marks or "tf.aliasing_output" in marks
    )
    return list((donors - collections.Counter(map(str, main.type.results))).elements())
