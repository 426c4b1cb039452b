"""Tells which of a launch's accesses to global memory are contiguous, and adds up their sectors.

An instruction is contiguous if both of these hold:

- Over the whole launch, it uses at least 90% of the bytes of the sectors that it reaches. So it
  walks its array without gaps, in whatever way the threads share the work. A kernel that gave each
  thread a row of its own would count, and would touch eight times what it needs. A slice with a
  stride, or one field of a row, does not count.
- Its address does not depend on an index that each thread loads from global memory, as that of a
  gather or a scatter does. The data decides whether those are coalesced.
"""

import functools
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from accelerator.emulation import Event

SECTOR_BYTES = 32
LEAST_FILL = 0.9
THREAD_NUMBERS = {"%tid.x", "%tid.y", "%tid.z", "%laneid"}
REGISTER = re.compile(r"%[\w.]+")
# An optional guard, the opcode, the first operand, and the other operands.
INSTRUCTION = re.compile(r"\s*(?:@\S+\s+)?([a-z][\w.:]*)\s+(\{.*?\}|[^,;]*)(.*)")
# Shared memory may hold offsets that the kernel has computed, so what comes from there is no data.
GLOBAL_LOAD = re.compile(r"(ld|ldu|atom)\.(?!.*(param|shared|local|const))")


@dataclass(frozen=True)
class Instruction:
    line: int
    is_load: bool
    results: frozenset[str]
    operands: frozenset[str]
    # The registers between its square brackets.
    address: frozenset[str]


@dataclass(frozen=True)
class Sectors:
    touched: int = 0
    needed: int = 0

    def __add__(self, other: "Sectors") -> "Sectors":
        return Sectors(self.touched + other.touched, self.needed + other.needed)

    @property
    def ratio(self) -> float:
        return self.touched / self.needed if self.needed else 1


@dataclass(frozen=True)
class Access:
    """One instruction in one launch."""

    is_contiguous: bool
    sectors: Sectors


def functions_of(ptx: str) -> list[list[Instruction]]:
    """Each function has registers of its own."""

    def registers(text: str) -> frozenset[str]:
        return frozenset(REGISTER.findall(text))

    functions: list[list[Instruction]] = [[]]
    for number, line in enumerate(ptx.splitlines(), 1):
        if re.search(r"\.(entry|func)\b", line):
            functions.append([])
        elif found := INSTRUCTION.match(line):
            opcode, first, rest = found.groups()
            results = registers("" if first.startswith("[") else first)
            address = registers(" ".join(re.findall(r"\[.*?\]", line)))
            is_load = bool(GLOBAL_LOAD.match(opcode))
            functions[-1].append(Instruction(number, is_load, results, registers(rest), address))
    return functions


def computed_from(sources: Iterable[str], function: list[Instruction]) -> set[str]:
    """These registers, and all that some instruction computes from them."""
    reached, count = set(sources), 0
    while len(reached) > count:
        count = len(reached)
        for instruction in function:
            if not reached.isdisjoint(instruction.operands):
                reached |= instruction.results
    return reached


@functools.cache
def indirect_lines(module: Path) -> set[int]:
    """The lines whose address depends on a value that each thread loads from a place of its own."""
    lines = set()
    for function in functions_of(module.read_text()):
        varying = computed_from(THREAD_NUMBERS, function)
        loads = [each for each in function if each.is_load and each.address & varying]
        data = computed_from((result for load in loads for result in load.results), function)
        lines |= {each.line for each in function if each.address & data}
    return lines


def accesses_of(launch: Event, folder: Path) -> list[Access]:
    """`folder` is the trace that has the launch."""
    indirect = indirect_lines(folder / launch["module"])
    return [
        Access(
            each["bytes"] >= LEAST_FILL * SECTOR_BYTES * each["sectors"]
            and each["line"] not in indirect,
            Sectors(each["touched"], each["needed"]),
        )
        for each in launch["accesses"]
    ]


def total(accesses: Iterable[Access]) -> Sectors:
    return sum((access.sectors for access in accesses), Sectors())


def contiguous_total(accesses: Iterable[Access]) -> Sectors:
    return total(access for access in accesses if access.is_contiguous)
