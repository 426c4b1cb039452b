"""`pliant.record_sizes`: which shapes the real calls have."""

import contextlib
import os
from collections.abc import Iterator

from pliant import _native
from pliant._dispatch.jit import Jitted
from pliant._executables.executable import Executable
from pliant._tools.arguments import check_subject, parse_file

_recorded: set[int] = set()  # by id


class SizeProfile:
    """Counts of calls by their shapes. `bytes(profile)` is the compiler option `fdo_profile`."""

    def __init__(self) -> None:
        self._counts = _native.SizeProfile()

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "SizeProfile":
        """Reads what `save` wrote."""
        profile = cls()
        profile._counts = parse_file(path, _native.SizeProfile.parse)
        return profile

    @property
    def calls(self) -> int:
        return self._counts.calls()

    def save(self, path: str | os.PathLike[str]) -> None:
        _native.write_file(os.fspath(path), bytes(self))

    def __bytes__(self) -> bytes:
        return self._counts.to_json().encode()

    def __repr__(self) -> str:
        return f"<pliant.SizeProfile of {self.calls} calls>"


@contextlib.contextmanager
def record_sizes(subject: Jitted | Executable) -> Iterator[SizeProfile]:
    """Within the `with` block, counts the shapes of the subject's calls on all threads."""
    check_subject(subject, "record_sizes")
    programs = subject._traces if isinstance(subject, Jitted) else subject._program
    if id(programs) in _recorded:
        raise ValueError(f"the sizes of {subject!r} are being recorded already")
    _recorded.add(id(programs))
    profile = SizeProfile()
    programs.record_in(profile._counts)
    try:
        yield profile
    finally:
        programs.record_in(None)
        _recorded.remove(id(programs))
