"""Carries a module for several devices past jaxlib, as text.

The plugin partitions a module after Shardy's passes have run on it, and it reads their annotations
from text. But jaxlib converts whatever it hands to a plugin to portable bytecode. So jaxlib is
given an envelope, whose `main` has the module's type, no body, and the text in an attribute:

    func.func private @main(tensor<8xf32>) -> tensor<8xf32>
        attributes {pliant.module_text = "..."}

`src/pjrt/compiled.cpp` opens the envelope. A module for one device goes to jaxlib as it is.
"""

import ctypes
import re
from typing import Any

from jax._src import compiler
from jax._src.lib.mlir import ir

from pliant._jax import manifest
from pliant._jax.lowering.contexts import small_context
from pliant._jax.platforms import is_plugin
from pliant._jax.plugin import inspection, shardy

_SIGNATURE = ("function_type", "arg_attrs", "res_attrs")
_SHARDING = re.compile(r"#sdy\.sharding<(?:[^<>]|<[^<>]*>)*>")
# Python has `os.memfd_create` only if it was built against a new enough libc, and conda's is not.
_memfd_create, _CLOSE_ON_EXEC = ctypes.CDLL(None).memfd_create, 1


def install() -> None:
    manifest.wrap(compiler, "backend_compile_and_load", _compile_enclosed)


def _compile_enclosed(
    original: Any,
    backend: Any,
    module: Any,
    executable_devices: Any,
    options: Any,
    *args: Any,
    **more: Any,
) -> Any:
    if is_plugin(backend) and options.num_partitions > 1:
        build_options = options.executable_build_options
        operation = shardy.propagate_shardings(module, build_options)
        module = enclose(inspection.report_shardings(operation, shardy.is_used(build_options)))
    return original(backend, module, executable_devices, options, *args, **more)


def enclose(operation: Any) -> Any:
    """Returns the envelope of a `builtin.module` op."""
    main: Any = ir.SymbolTable(operation)["main"].attributes
    string = ir.StringAttr.get
    # A context never frees an attribute, so each envelope gets one that ends with it.
    with small_context(), ir.Location.unknown():
        envelope = ir.Module.create()
        envelope.operation.attributes["sym_name"] = _copy(operation.attributes["sym_name"])
        attributes = {
            "sym_name": string("main"),
            "sym_visibility": string("private"),  # A function without a body must be private.
            "pliant.module_text": string(_generic_text(operation)),
            **{name: _copy(main[name]) for name in _SIGNATURE if name in main},
        }
        envelope.body.append(
            ir.Operation.create("func.func", attributes=attributes, regions=1, ip=False)
        )
    return envelope


def _generic_text(operation: Any) -> bytes:
    """Prints to a file in memory, since MLIR would otherwise call Python for each token."""
    with open(_memfd_create(b"module", _CLOSE_ON_EXEC), "rb", buffering=0) as file:
        operation.print(
            file=f"/proc/self/fd/{file.fileno()}",
            enable_debug_info=True,
            assume_verified=True,
            print_generic_op_form=True,
        )
        return file.read()


def _copy(attribute: Any) -> Any:
    """Copies an attribute into the envelope, without the shardings, whose meshes are not there."""
    return ir.Attribute.parse(_SHARDING.sub("unit", str(attribute)).replace("sdy.", "pliant."))
