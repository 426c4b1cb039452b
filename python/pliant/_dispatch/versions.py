"""The traces and programs of one function for one form of arguments, and which a call needs.

One trace usually serves all sizes. There are more when a call breaks a guard, has other element
types, or changes a size that is pinned. For `x[:4] if x.size >= 4 else x`:

    f(ones(9))  # is traced, and version 0 requires n >= 4
    f(ones(5))  # runs version 0
    f(ones(2))  # is traced, and version 1 requires n <= 3
"""

import contextlib
import dataclasses
import threading
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pliant import _native
from pliant._dispatch.history import History
from pliant._executables.executable import Executable
from pliant._jax import compatibility, staging
from pliant._jax.arrays import Aval, aval_of, connect, stored_shape
from pliant._jax.tracing import Guard, Pin, RetryHints, Session
from pliant._tracing.empty_cases import Case, cases_for, compile_cases
from pliant._tracing.function import Compiled, Function, Trace, hold
from pliant._tracing.guesses import Answers, agree, guesses_in, until_right
from pliant._tracing.retries import Assumptions, Attempts, Job, Result
from pliant._tracing.shapes import Signature, symbolic_signature

_TRACES_BEFORE_WARNING = 10


@dataclass(frozen=True)
class Version:
    """A compiled program of a function, and what it takes for granted."""

    label: int  # its place in the log
    executable: Executable
    assumptions: Assumptions
    reason: str  # why it was made, for `pliant.explain`

    @property
    def guards(self) -> Sequence[Guard]:
        return self.assumptions.guards

    def serves(self, given: Sequence[Aval]) -> bool:
        has_kinds = self.assumptions.signature.has_kinds_of(given)
        return has_kinds and accepts(self.executable._program, given)


def accepts(program: _native.Executable, given: Sequence[Aval]) -> bool:
    return program.accepts([stored_shape(aval) for aval in given])


@dataclass
class Shared:
    """What all forms of a function have in common."""

    constraints: tuple[str, ...]
    is_strict: bool
    # Every program that has been compiled, with those that transformations have derived.
    log: list[Version] = field(default_factory=list)
    lock: threading.RLock = field(default_factory=threading.RLock)
    traces: int = 0  # since the function was made
    kept_traces: int = 0  # since its cache was last cleared
    profile: _native.SizeProfile | None = None

    def add(self, compiled: Compiled, assumptions: Assumptions, reason: str) -> Version:
        executable = Executable(*compiled)
        executable._program.record_in(self.profile)
        self.log.append(Version(len(self.log), executable, assumptions, reason))
        return self.log[-1]


def warn_of_traces(name: str, count: int, assumptions: Assumptions, reason: str) -> None:
    if count == _TRACES_BEFORE_WARNING:
        cause = assumptions.pins[0] if assumptions.pins else reason
        warnings.warn(
            f"{name} has been traced {count} times, lately because {cause}. "
            "`pliant.explain` gives each reason.",
            stacklevel=staging.user_stack_level(),
        )


@dataclass(frozen=True)
class _Request:
    """What a new trace is wanted for."""

    declared: Signature  # with all the symbols that `shapes` or the history gives
    values: dict[str, int]  # of those symbols in this call
    answers: Answers
    allow_zero: bool = False


@dataclass
class _Record:
    """How a trace came about. One that is only transformed further is never compiled."""

    request: _Request
    assumptions: Assumptions
    reason: str
    version: Version | None = None
    can_compile: bool = True
    cases: Sequence[Case] = ()  # of its Executable, once `compile` has asked for that

    def refuses(self, given: Sequence[Aval]) -> bool:
        return not (self.can_compile if self.version is None else self.version.serves(given))


class Versions:
    def __init__(
        self,
        function: Function,
        shared: Shared,
        names: Sequence[str],
        specs: Sequence[str | None] | None,
        novelty: str,
    ) -> None:
        """`names` and `specs` are the leaves'. Without `specs`, the history of calls decides.

        `novelty` says what sets this form apart from the function's earlier ones.
        """
        self.function, self.shared, self.names = function, shared, tuple(names)
        connect()
        self.dispatcher = _native.Dispatcher(staging.x64_enabled())
        self.callees: Any = None  # `nesting` keeps its cache here.
        self._specs, self._novelty = specs, novelty
        self._records: dict[Trace, _Record] = {}  # oldest first
        self._histories: dict[tuple[int, ...], History] = {}  # by the leaves' ranks
        # These spare a new trace the retries of earlier ones. The key is the declared types.
        self._pins: dict[tuple[str, ...], list[Pin]] = {}
        self._hints: dict[tuple[str, ...], RetryHints] = {}

    def __contains__(self, version: Version) -> bool:
        return any(record.version is version for record in self._records.values())

    def types_of(self, leaves: Sequence[Any]) -> list[Aval]:
        given = []
        for name, leaf in zip(self.names, leaves, strict=True):
            try:
                given.append(aval_of(leaf))
            except (TypeError, ValueError, NotImplementedError) as error:
                raise type(error)(f"`{name}`: {error}") from None
        return given

    def call_first_time(self, leaves: list[Any], broken: Iterable[tuple[Version, str]]) -> Any:
        """Serves each call that the dispatcher did not, so a bad one gets its error from here.

        `broken` has the versions that the dispatcher tried, each with the origin of its guard.
        """
        given = self.types_of(leaves)

        def run(version: Version) -> Any:
            program = version.executable._program
            axes = version.assumptions.signature.symbolic_axes()
            guesses = {x.origin(): f"{x.question}: {x.answer}" for x in guesses_in(version.guards)}
            # This must come before the run, which deletes the donated leaves. If a leaf cannot be
            # read, the run raises the same error with the leaf's name.
            with self.shared.lock, contextlib.suppress(TypeError, ValueError, MemoryError):
                self.dispatcher.add(leaves, axes, program, version.label, guesses)
            return version.executable._build_result(program.call(leaves, staging.x64_enabled()))

        name = self.function.name
        return until_right(name, lambda answers: self._find(given, answers), run, broken)

    def executable_for(self, given: Sequence[Aval]) -> Executable:
        """Returns a program for the declared types. The given sizes only decide its guards.

        An Executable cannot trace again when it meets a size of 0, so each symbol may be 0 here.
        """
        with self.shared.lock:
            declared = self._declare(given)
            try:
                values = {name: max(size, 1) for name, size in declared.solve(given).items()}
            except (TypeError, ValueError):
                values = dict.fromkeys(declared.symbols(), 2)
            trace, version = self._find_general(declared, values)
            record = self._records[trace]
            if not record.cases:
                program = version.executable._program
                general = Case(frozenset(), trace, version.assumptions, program, values)
                record.cases = cases_for(self.function, general)
            # A joined program is not kept, so that the next one has the latest tuning results.
            joined = compile_cases(self.function, record.cases) if record.cases[1:] else None
            return version.executable if joined is None else Executable(*joined)

    def find_trace(self, given: Sequence[Aval], answers: Answers) -> tuple[Trace, dict[str, int]]:
        """Returns a trace for these types and the values of its symbols, and compiles nothing."""
        with self.shared.lock:
            if found := self.known_trace(given, answers):
                return found
            request = self._request(given, answers)
            trace, assumptions = self._run(self.function.trace, request)
            self._record(request, trace, assumptions)
            return trace, {name: request.values[name] for name in trace.signature.symbols()}

    def fixed_trace(self, given: Sequence[Aval]) -> Trace:
        """Returns a new trace that has numbers for all sizes of the arguments."""
        with self.shared.lock:
            return self._run_fixed(self.function.trace, self._request(given, {}))[0]

    def known_trace(
        self, given: Sequence[Aval], answers: Answers
    ) -> tuple[Trace, dict[str, int]] | None:
        """As `find_trace`, but it does not trace, and so needs no lock."""
        records = list(self._records.items())
        # A trace that a plain call would pass over goes last, so that both calls get the same one.
        for trace, _ in sorted(records, key=lambda item: item[1].refuses(given)):
            if agree(trace.guards, answers) and (sizes := trace.sizes_for(given)) is not None:
                return trace, sizes
        return None

    def compiled_from(
        self, trace: Trace, sizes: Mapping[str, int], given: Sequence[Aval]
    ) -> Version | None:
        """Returns the trace's own version, if that takes arrays of these types."""
        with self.shared.lock:
            version = self._version_of(trace, sizes)
        return version if version and version.serves(given) else None

    def _find_general(self, declared: Signature, values: dict[str, int]) -> tuple[Trace, Version]:
        """Returns a trace whose symbols may be 0 and whose guards hold here, and its version."""
        for trace, record in self._records.items():
            assumed = record.assumptions
            pinned = {name: values.get(name, 0) for pin in assumed.pins for name in pin.symbols}
            is_general = assumed.signature.types == declared.substitute(pinned).types
            has_tried_zero = record.request.allow_zero or not assumed.signature.symbols()
            if is_general and has_tried_zero and hold(assumed.guards, values):
                version = self._version_of(trace, values)
                if version and hold(version.guards, values):
                    return trace, version
        request = _Request(declared, values, {}, allow_zero=True)
        made, assumptions = self._run(self.function.trace_and_compile, request)
        return made[0], self._add(request, made, assumptions)

    def _find(self, given: Sequence[Aval], answers: Answers) -> Version:
        """Returns a version that takes arrays of these types, and agrees with these answers."""
        with self.shared.lock:
            for trace, record in self._records.items():
                version = record.version
                if version is None and agree(trace.guards, answers):
                    sizes = trace.sizes_for(given)
                    version = None if sizes is None else self._version_of(trace, sizes)
                if version and version.serves(given) and agree(version.guards, answers):
                    return version
            job, request = self.function.trace_and_compile, self._request(given, answers)
            made, assumptions = self._run(job, request)
            _, (program, _) = made
            if not accepts(program, given):
                # The symbolic trace has taken for granted something that is false at these sizes.
                made, assumptions = self._run_fixed(job, request)
            return self._add(request, made, assumptions)

    def _version_of(self, trace: Trace, sizes: Mapping[str, int]) -> Version | None:
        """Compiles the trace when that is first needed. Returns None if it does not compile."""
        record = self._records[trace]
        if record.version is None and record.can_compile:
            assumed, compiled = record.assumptions, None
            session = Session(trace.signature.rules, sizes, assumed.hints)
            try:
                with compatibility.whole_tracebacks(True):
                    compiled = self.function.compile_trace(session, trace)
            except Exception as error:
                # The caller then leaves less open, and the user hears of an error that remains.
                if compatibility.is_fault(error):
                    raise
            if compiled is None:
                record.can_compile = False
                return None
            added = [x for x in session.guards.values() if x.question not in trace.session.guards]
            assumed = dataclasses.replace(assumed, guards=(*assumed.guards, *added))
            record.version = self.shared.add(compiled, assumed, record.reason)
        return record.version

    def _declare(self, given: Sequence[Aval]) -> Signature:
        specs = self._specs
        if specs is None:
            ranks = tuple(aval.ndim for aval in given)
            if ranks not in self._histories:
                self._histories[ranks] = History(self.names, given)
            specs = self._histories[ranks].specs_after(given)
        return symbolic_signature(self.names, given, specs, self.shared.constraints)

    def _request(self, given: Sequence[Aval], answers: Answers) -> _Request:
        declared = self._declare(given)
        return _Request(declared, declared.solve(given), answers)

    def _run(self, job: Job[Result], request: _Request) -> tuple[Result, Assumptions]:
        """Starts from what earlier traces have shown. A symbol that is 0 becomes that number."""
        declared, values = request.declared, request.values
        hints = dataclasses.replace(
            self._hints.get(declared.types, RetryHints()),
            allow_zero=request.allow_zero,
            answers=tuple(request.answers.items()),
        )
        zeros = {name: size for name, size in values.items() if size == 0}
        attempts = Attempts(self.function.name, declared.substitute(zeros), values, hints)
        if not zeros:
            known = self._pins.get(declared.types, ())
            attempts.pin(pin for pin in known if all(x.holds(values) for x in pin.guards))
        return attempts.run(job, self.shared.is_strict)

    def _run_fixed(self, job: Job[Result], request: _Request) -> tuple[Result, Assumptions]:
        fixed = request.declared.substitute(request.values)
        hints = RetryHints(answers=tuple(request.answers.items()))
        return Attempts(self.function.name, fixed, request.values, hints).run(job, is_strict=False)

    def _add(
        self, request: _Request, made: tuple[Trace, Compiled], assumptions: Assumptions
    ) -> Version:
        trace, compiled = made
        record = self._record(request, trace, assumptions)
        record.version = self.shared.add(compiled, assumptions, record.reason)
        return record.version

    def _record(self, request: _Request, trace: Trace, assumptions: Assumptions) -> _Record:
        # JAX has special cases for the sizes 0 and 1, so such a trace says nothing about others.
        if all(size > 1 for size in request.values.values()):
            known = self._pins.setdefault(request.declared.types, [])
            known += (pin for pin in assumptions.pins if pin not in known)
            self._hints[request.declared.types] = assumptions.hints
        reason = self._reason_to_trace(request)
        if assumptions.hints.allow_zero and self._records and assumptions.signature.symbols():
            reason = "an Executable takes a size of 0 too"
        record = self._records[trace] = _Record(request, assumptions, reason)
        self.shared.traces += 1
        self.shared.kept_traces += 1
        warn_of_traces(self.function.name, self.shared.traces, assumptions, reason)
        return record

    def _reason_to_trace(self, request: _Request) -> str:
        """Says how a call differs from the one that was traced last."""
        values = request.values
        if zeros := [f"{name}=0" for name, size in values.items() if size == 0]:
            return f"{', '.join(zeros)}, and a size of 0 is traced apart"
        if not self._records:
            return self._novelty
        if request.answers:
            return "a size that depends on data breaks a guard"
        last = next(reversed(self._records.values()))
        types = zip(self.names, request.declared.types, last.request.declared.types, strict=True)
        if changes := [f"`{name}` is {new}, not {old}" for name, new, old in types if new != old]:
            return "; ".join(changes)
        for guard in last.assumptions.guards:
            if not hold([guard], values):
                return f"{guard.origin()} does not hold"
        pinned = sorted(name for pin in last.assumptions.pins for name in pin.symbols)
        sizes = ", ".join(f"{name}={values[name]}" for name in pinned or values)
        return f"{sizes}, which {'was pinned' if pinned else 'no earlier trace serves'}"
