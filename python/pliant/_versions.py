"""The programs of one function for one form of arguments, and which of them a call needs."""

import contextlib
import dataclasses
import threading
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from pliant import _native
from pliant._executable import Executable
from pliant._history import History, Labels
from pliant._jax import staging
from pliant._jax.arrays import Aval, aval_of, connect, stored_shape
from pliant._jax.tracing.guards import Guard, Lessons, Pin
from pliant._retries import Attempts, Outcome
from pliant._shapes import Signature, symbolic_signature
from pliant._tracing import Job

_TRACES_BEFORE_WARNING = 10


@dataclass(frozen=True)
class Version:
    label: int  # its place in the log
    executable: Executable
    outcome: Outcome
    declared: Signature  # before anything was pinned
    reason: str

    def serves(self, given: Sequence[Aval]) -> bool:
        return all(
            (ours.dtype, ours.weak_type, ours.ndim) == (theirs.dtype, theirs.weak_type, theirs.ndim)
            for ours, theirs in zip(self.declared.avals, given, strict=True)
        ) and self.executable._program.accepts([stored_shape(aval) for aval in given])

    def answers(self) -> dict[str, bool]:
        """What it has guessed about sizes that depend on data."""
        return {guard.question: guard.answer for guard in self.outcome.guards if guard.is_on_data}


@dataclass
class Shared:
    """What all forms of a function have in common."""

    constraints: tuple[str, ...]
    is_strict: bool
    log: list[Version] = field(default_factory=list)
    lock: threading.RLock = field(default_factory=threading.RLock)
    traces: int = 0  # The log also has those of derived functions.
    profile: _native.SizeProfile | None = None

    def record_in(self, profile: _native.SizeProfile | None) -> None:
        with self.lock:
            self.profile = profile
            for version in self.log:
                version.executable._program.record_in(profile)


class Versions:
    def __init__(
        self,
        job: Job,
        shared: Shared,
        names: Sequence[str],
        specs: Sequence[str | None] | None,
        novelty: str,
        hints: Labels | None = None,
    ) -> None:
        """Without `specs`, the calls decide. `novelty` says what sets this form apart."""
        self.job, self.shared, self.names = job, shared, tuple(names)
        connect()
        self.dispatcher = _native.Dispatcher(staging.x64_enabled())
        self._specs, self._novelty, self.hints = specs, novelty, hints
        self.callee: Any = None  # for `_nesting`
        self._versions: list[Version] = []
        self._histories: dict[tuple[int, ...], History] = {}  # by the leaves' ranks
        # What traces have taught, by the types that were declared for them.
        self._pins: dict[tuple[str, ...], list[Pin]] = {}
        self._lessons: dict[tuple[str, ...], Lessons] = {}

    def __contains__(self, version: Version) -> bool:
        return any(own is version for own in self._versions)

    def types_of(self, leaves: Sequence[Any]) -> list[Aval]:
        given = []
        for name, leaf in zip(self.names, leaves, strict=True):
            try:
                given.append(aval_of(leaf))
            except (TypeError, ValueError, NotImplementedError) as error:
                raise type(error)(f"`{name}`: {error}") from None
        return given

    def call(self, leaves: list[Any]) -> tuple[Version, list[Any]]:
        if (found := self.dispatcher.call(leaves)) is not None:
            return self.shared.log[found[0]], found[1]
        return self.call_first_time(leaves)

    def call_first_time(self, leaves: list[Any]) -> tuple[Version, list[Any]]:
        """Serves each call that the dispatcher did not, so a bad one gets its error from here."""
        given = self.types_of(leaves)
        version, tried = self.find(given), set[int]()
        while True:
            program = version.executable._program
            axes = version.outcome.signature.symbolic_axes()
            # Before the run, which deletes the donated leaves and names a leaf that is at fault.
            with self.shared.lock, contextlib.suppress(TypeError, ValueError, MemoryError):
                self.dispatcher.add(leaves, axes, program, version.label)
            try:
                return version, program.call(leaves, staging.x64_enabled())
            except _native.BrokenGuard as error:
                tried.add(version.label)
                guard = next(x for x in version.outcome.guards if x.origin() == error.origin)
                if guard.is_needed:
                    raise ValueError(str(error)) from None
            version = self.find(given, _answers_up_to(guard, version))
            if version.label in tried:
                raise ValueError(
                    f"`{guard}` at {guard.line} is decided while {self.job.name} is traced, but "
                    "the size depends on data and the answer changes within one call: "
                    "use `lax.cond` or `jnp.where`"
                )

    def find(self, given: Sequence[Aval], answers: Sequence[tuple[str, bool]] = ()) -> Version:
        """Gives a version that takes arrays of these types, and has guessed these answers."""
        with self.shared.lock:
            for version in self._versions:
                if version.serves(given) and set(answers) <= set(version.answers().items()):
                    return version
            declared = self._declare(given)
            values = declared.solve(given)
            attempts = self._attempts(declared, values, answers)
            outcome = attempts.run(self.shared.is_strict)
            if not outcome.compiled.program.accepts([stored_shape(aval) for aval in given]):
                # A symbolic trace has taken for granted something that is false at these sizes.
                fixed = declared.substitute(values)
                outcome = Attempts(self.job, fixed, values, Lessons(answers=tuple(answers))).run(
                    False
                )
            return self._add(outcome, declared, values, answers)

    def find_general(self, given: Sequence[Aval]) -> Version:
        """Gives a version for the declared types. The given sizes only decide its guards."""
        with self.shared.lock:
            declared = self._declare(given)
            try:
                values = {name: max(size, 1) for name, size in declared.solve(given).items()}
            except (TypeError, ValueError):
                values = dict.fromkeys(declared.symbols(), 2)
            for version in self._versions:
                outcome = version.outcome
                pinned = {name: values.get(name, 0) for pin in outcome.pins for name in pin.symbols}
                if outcome.signature.types == declared.substitute(pinned).types and all(
                    guard.is_on_data or guard.holds(values) for guard in outcome.guards
                ):
                    return version
            outcome = self._attempts(declared, values, ()).run(self.shared.is_strict)
            return self._add(outcome, declared, values, ())

    def _declare(self, given: Sequence[Aval]) -> Signature:
        specs = self._specs
        if specs is None:
            ranks = tuple(aval.ndim for aval in given)
            if ranks not in self._histories:
                fits = self.hints is not None and tuple(map(len, self.hints)) == ranks
                self._histories[ranks] = History(self.names, given, self.hints if fits else None)
            specs = self._histories[ranks].specs_after(given)
        return symbolic_signature(self.names, given, specs, self.shared.constraints)

    def _attempts(
        self, declared: Signature, values: dict[str, int], answers: Sequence[tuple[str, bool]]
    ) -> Attempts:
        lessons = self._lessons.get(declared.types, Lessons())
        zeros = {name: size for name, size in values.items() if size == 0}
        attempts = Attempts(
            self.job,
            declared.substitute(zeros),
            values,
            dataclasses.replace(lessons, answers=tuple(answers)),
        )
        if not zeros:
            known = self._pins.get(declared.types, ())
            attempts.pin(pin for pin in known if all(x.holds(values) for x in pin.guards))
        return attempts

    def _add(
        self,
        outcome: Outcome,
        declared: Signature,
        values: dict[str, int],
        answers: Sequence[tuple[str, bool]],
    ) -> Version:
        # At 0 and 1 much is different, and says nothing about other sizes.
        if all(size > 1 for size in values.values()):
            known = self._pins.setdefault(declared.types, [])
            known += (pin for pin in outcome.pins if pin not in known)
            self._lessons[declared.types] = outcome.lessons
        log = self.shared.log
        reason = self._reason_to_trace(declared, values, answers)
        executable = Executable(outcome.compiled.program, outcome.compiled.interface)
        executable._program.record_in(self.shared.profile)
        log.append(Version(len(log), executable, outcome, declared, reason))
        self._versions.append(log[-1])
        self.shared.traces += 1
        if self.shared.traces == _TRACES_BEFORE_WARNING:
            cause = outcome.pins[0] if outcome.pins else reason
            warnings.warn(
                f"{self.job.name} has been traced {self.shared.traces} times, lately because "
                f"{cause}. `pliant.explain` gives each reason.",
                stacklevel=6,
            )
        return log[-1]

    def _reason_to_trace(
        self, declared: Signature, values: dict[str, int], answers: Sequence[tuple[str, bool]]
    ) -> str:
        """Says how a call differs from the one that was traced last."""
        if zeros := [f"{name}=0" for name, size in values.items() if size == 0]:
            return f"{', '.join(zeros)}, and a size of 0 is traced apart"
        if not self._versions:
            return self._novelty
        if answers:
            return "a size that depends on data breaks a guard"
        last = self._versions[-1]
        types = zip(self.names, declared.types, last.declared.types, strict=True)
        if changes := [f"`{name}` is {new}, not {old}" for name, new, old in types if new != old]:
            return "; ".join(changes)
        for guard in last.outcome.guards:
            if not guard.is_on_data and not guard.holds(values):
                return f"{guard.origin()} does not hold"
        pinned = sorted(name for pin in last.outcome.pins for name in pin.symbols)
        sizes = ", ".join(f"{name}={values[name]}" for name in pinned or values)
        return f"{sizes}, which {'was pinned' if pinned else 'no earlier trace serves'}"


def _answers_up_to(broken: Guard, version: Version) -> list[tuple[str, bool]]:
    """The guesses before the one that was wrong stay. Those after it may not be asked again."""
    guards = version.outcome.guards
    before = [x for x in guards[: guards.index(broken)] if x.is_on_data and not x.is_needed]
    return [*((x.question, x.answer) for x in before), (broken.question, not broken.answer)]
