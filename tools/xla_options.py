"""Adds the compiler options of the installed XLA to those that Pliant accepts.

They are the fields of the message `DebugOptions`, whose description is compiled into jaxlib. Run
this with each new version of JAX. Names that XLA has dropped stay, since older versions take them.
"""

import importlib.util
import mmap
import re
from collections.abc import Iterator
from pathlib import Path

LIST = Path(__file__).parents[1] / "src/compiler/xla_options.inc"
HEADER = "// XLA's compiler options, and whether each is a truth value. See tools/xla_options.py.\n"
# The numbers of fields in protobuf's own `DescriptorProto` and `FieldDescriptorProto`.
NAME, FIELD, TYPE = 1, 2, 5
BOOL = 8


def fields_of(message: bytes) -> Iterator[tuple[int, int | bytes]]:
    """Reads a message that holds only integers and bytes, as a description does."""
    stream = iter(message)

    def varint(byte: int) -> int:
        return byte if byte < 128 else byte & 127 | varint(next(stream)) << 7

    for byte in stream:
        key, value = varint(byte), varint(next(stream))
        yield key >> 3, bytes(next(stream) for _ in range(value)) if key & 7 == 2 else value


def installed_options() -> dict[str, bool]:
    library = Path(importlib.util.find_spec("jaxlib").origin).with_name("libjax_common.so")
    with library.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
        # The description starts with its name, after its key in the file's and its own length.
        start = data.rfind(b"\x22", 0, data.find(b"\n\x0cDebugOptions\x12") - 2)
        _, description = next(fields_of(data[start : start + (1 << 20)]))
    fields = (dict(fields_of(value)) for key, value in fields_of(description) if key == FIELD)
    return {field[NAME].decode(): field[TYPE] == BOOL for field in fields}


def listed_options() -> dict[str, bool]:
    rows = re.findall(r'\{"(\w+)", (\w+)\}', LIST.read_text())
    return {name: is_truth == "true" for name, is_truth in rows}


def main() -> None:
    options = sorted((listed_options() | installed_options()).items())
    rows = (f'{{"{name}", {str(is_truth).lower()}}},\n' for name, is_truth in options)
    LIST.write_text(HEADER + "".join(rows))


if __name__ == "__main__":
    main()
