"""Lowers a trace to a module, and hands that to the compiler."""

from dataclasses import dataclass
from typing import Any

import jax
from jax._src.interpreters import mlir
from jax._src.lib import _jax
from jax._src.lib.mlir.dialects import hlo

from pliant import _native
from pliant._jax.lowering.contexts import using_small_contexts
from pliant._jax.lowering.rules import LOWERING_RULES


@dataclass(frozen=True)
class Module:
    mlir: Any
    callbacks: tuple[object, ...]  # They must live as long as its program.
    lowered: Any = None  # JAX's stage, if the module comes from one

    def compile(
        self, declarations: _native.Declarations, options: _native.Options, name: str
    ) -> _native.Executable:
        version = hlo.get_smaller_version(hlo.get_current_version(), _native.STABLEHLO_VERSION)
        # Shardy's ops stay as they are, which spares jaxlib the passes that would disguise them.
        bytecode = _jax.mlir.serialize_portable_artifact(self.mlir, version, True)
        return _native.compile(bytes(bytecode), declarations, options, name)


def lower(traced: jax.stages.Traced, platform: str = "cpu") -> Module:
    """Returns a module for Pliant to compile.

    `main` takes one scalar for each symbol, a token for each ordered effect, and then the arrays.
    `jax.export` would go on to copy the module twice and to wrap it in a function that solves and
    checks the symbols, all of which Pliant does by itself.
    """
    parameters = mlir.LoweringParameters(
        override_lowering_rules=LOWERING_RULES, hoist_constants_as_args=False
    )
    with using_small_contexts():
        lowered = traced.lower(lowering_platforms=(platform,), _private_parameters=parameters)
    callbacks = tuple(lowered._lowering.compile_args["host_callbacks"])
    return Module(lowered.compiler_ir("stablehlo"), callbacks, lowered)
