"""Runs this process on the emulator, and reads its trace. See tests/emulator/README.md."""

import ctypes
import json
import os
from pathlib import Path
from typing import Any

from harness import ROOT

EMULATOR = ROOT / "build" / "emulator" / "libcuda.so.1"

Event = dict[str, Any]


def use_emulator() -> None:
    """Pliant asks for the driver by its name, which finds a library that is loaded already."""
    if not EMULATOR.exists():
        raise FileNotFoundError(f"{EMULATOR} is missing: run `make gpu-emulator`")
    ctypes.CDLL(str(EMULATOR))


class Trace:
    """What this process asks of the emulator. Make it before anything starts the driver."""

    def __init__(self, folder: Path) -> None:
        os.environ["PLIANT_EMULATOR_TRACE"] = str(folder)
        folder.mkdir(parents=True, exist_ok=True)
        self._path = folder / f"{os.getpid()}.jsonl"
        self._path.write_text("")
        self._taken = 0

    def take(self) -> list[Event]:
        """Gives the events since the last call. Another thread may be in the middle of a line."""
        lines = self._path.read_text().split("\n")[self._taken : -1]
        self._taken += len(lines)
        return [json.loads(line) for line in lines]


def only(kind: str, events: list[Event]) -> list[Event]:
    return [event for event in events if event["event"] == kind]
