"""Modules as text.

jaxlib's conversion to portable bytecode takes several times as long as printing, and brings 4 MiB
more of its code into memory. But only bytecode is versioned, so it is tried if a text is refused.
"""

import ctypes
import re
from typing import Any

# Bytecode is the better form for larger constants.
MOST_PRINTED_ELEMENTS = 1024
# Bytecode keeps large constants and placements, and expands CHLO as it does for XLA.
_NEEDS_BYTECODE = (b"__elided__", b"sdy.", b"mhlo.layout_mode", b"mhlo.memory_kind")
_OUTSIDE_CALL = re.compile(rb"custom_call(?! @pliant\.(size|erfc)\()")
_EXPANDED_CHLO = re.compile(rb"chlo\.(?!(erf|square|top_k)\b)")
# Python has `os.memfd_create` only if it was built against a new enough libc, and conda's is not.
_memfd_create, _CLOSE_ON_EXEC = ctypes.CDLL(None).memfd_create, 1


def text_of(operation: Any, **options: Any) -> bytes:
    """MLIR calls Python for each token, unless it is given a path."""
    with open(_memfd_create(b"module", _CLOSE_ON_EXEC), "rb", buffering=0) as file:
        path = f"/proc/self/fd/{file.fileno()}"
        operation.print(file=path, enable_debug_info=True, assume_verified=True, **options)
        return file.read()


def text_if_plain(module: Any) -> bytes | None:
    """None if the module must go as bytecode."""
    text = text_of(module.operation, large_elements_limit=MOST_PRINTED_ELEMENTS)
    if any(mark in text for mark in _NEEDS_BYTECODE):
        return None
    return None if _OUTSIDE_CALL.search(text) or _EXPANDED_CHLO.search(text) else text
