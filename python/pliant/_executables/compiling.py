"""`pliant.compile`: from a StableHLO module or an `Exported` to an `Executable`."""

import enum
import functools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, SupportsBytes

import jax

from pliant import _native
from pliant._calls.interface import leaf_paths
from pliant._executables.executable import Executable
from pliant._tracing.function import Function
from pliant._tracing.shapes import Signature


def parse_options(
    compiler_options: Mapping[str, object] | None, defaults: _native.Options | None = None
) -> _native.Options:
    options = _native.Options() if defaults is None else _native.Options(defaults)
    for name, text in option_texts(compiler_options).items():
        options.set(name, text)
    return options


def option_texts(compiler_options: Mapping[str, object] | None) -> dict[str, str]:
    return {str(name): _option_text(value) for name, value in dict(compiler_options or {}).items()}


def _option_text(value: object) -> str:
    if isinstance(value, SupportsBytes):
        return bytes(value).decode(errors="replace")
    return value.name if isinstance(value, enum.Enum) else str(value)


def compile(
    source: str | bytes | os.PathLike[str] | jax.export.Exported,
    *,
    compiler_options: Mapping[str, object] | None = None,
) -> Executable:
    """Compiles StableHLO text, bytecode, a file that holds either, or an `Exported`.

    A string is a path if it is one line with no `{` in it.
    """
    options = parse_options(compiler_options)
    if isinstance(source, jax.export.Exported):
        return _compile_exported(source, options)
    if isinstance(source, os.PathLike) or (isinstance(source, str) and _is_path(source)):
        name, module = _read(source)
    elif isinstance(source, str):
        name, module = "<module>", source.encode(errors="replace")
    elif isinstance(source, (bytes, bytearray, memoryview)):
        name, module = "<module>", bytes(source)
    else:
        raise TypeError(
            "`source` must be StableHLO text or bytecode, a path or a jax.export.Exported, "
            f"not {type(source).__name__}"
        )
    return Executable(_native.compile(module, _native.Declarations(name), options))


def _read(path: str | os.PathLike[str]) -> tuple[str, bytes]:
    """Returns the path as text for messages, even if it is not UTF-8, and the file's bytes."""
    return os.fsencode(path).decode(errors="backslashreplace"), Path(path).read_bytes()


def _is_path(text: str) -> bool:
    return bool(text) and "{" not in text and "\n" not in text


def _compile_exported(exported: jax.export.Exported, options: _native.Options) -> Executable:
    """Has JAX call the module, since it knows which arguments that drops and which it adds."""
    if exported.nr_devices != 1:
        raise NotImplementedError(
            f"{exported.fun_name} was exported for {exported.nr_devices} devices, not for one"
        )
    names = leaf_paths(*jax.tree.unflatten(exported.in_tree, exported.in_avals))
    signature = Signature(names, exported.in_avals)
    platform = "cpu" if "cpu" in exported.platforms else exported.platforms[0]
    trace = jax.jit(exported.call, keep_unused=True).trace
    with jax.enable_x64(True):  # This keeps the exported types from being narrowed.
        function = Function(exported.fun_name, lambda: trace, exported.in_tree, options, options)
        compiled = function.compile_plainly(signature, platform)
    return Executable(*compiled)


@functools.lru_cache(maxsize=256)
def _compile_for_plugin(exported: jax.export.Exported) -> Executable:
    return compile(exported, compiler_options={"device": jax.local_devices()[0].device_kind})


def call_exported(exported: jax.export.Exported, leaves: Sequence[Any]) -> list[Any]:
    """Runs `exported.call` for the plugin, with one compile for all sizes."""
    return _compile_for_plugin(exported)._run_flat(list(leaves))
