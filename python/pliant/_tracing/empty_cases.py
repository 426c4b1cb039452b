"""Makes a program that cannot trace again take the empty arrays that its function takes.

A trace of `x.mean() if x.size else 0.0` has the guard `n != 0`. `pliant.jit` would trace again for
an empty `x`, but an Executable cannot. So the function is traced at `n = 0` in advance, and one
program chooses between the general case and this empty one.

A call takes the last case whose `zeros` are all 0 in it, and must meet that case's requirements.
"""

import dataclasses
import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from jax.export import symbolic_shape

from pliant import _native
from pliant._calls.interface import WeakCase
from pliant._jax import compatibility
from pliant._jax.arrays import Aval, stored_shape
from pliant._jax.tracing import Dim, Guard, RetryHints, Session, depends_on_data, divides_by_symbol
from pliant._jax.transformations.joining import Branch, OpenShape, Shape, join
from pliant._native import Constraint, Size
from pliant._tracing.function import Compiled, Function, Trace, requirements_of
from pliant._tracing.retries import Assumptions, Attempts, Job, Result
from pliant._tracing.shapes import Signature, exact

# There are 2**k sets of k symbols. The smallest are looked at first, up to these limits.
_MOST_SETS = 1024
_MOST_CASES = 16


@dataclass(frozen=True)
class Case:
    """A trace for the calls in which the symbols in `zeros` are 0. The general case has none."""

    zeros: frozenset[str]
    trace: Trace
    assumptions: Assumptions
    program: _native.Executable  # of this case alone
    values: Mapping[str, int]  # the sizes that it was traced for


def cases_for(function: Function, general: Case) -> list[Case]:
    """Returns the general case, and one for each set of zeros that no case before it takes.

    Where the function raises, or gives results of another kind, the general case's refusal stands.
    """
    signature, cases = general.trace.signature, [general]
    hopeless: list[frozenset[str]] = []
    for zeros in itertools.islice(_sets_of(signature.symbols()), _MOST_SETS):
        values = {**general.values, **dict.fromkeys(zeros, 0)}
        shapes = _shapes_at(signature, values)
        if shapes is None or any(failed <= zeros for failed in hopeless):
            continue
        if next(x for x in reversed(cases) if x.zeros <= zeros).program.accepts(shapes):
            continue
        if len(cases) + len(hopeless) > _MOST_CASES:
            break
        case = _trace_case(function, signature, zeros, values)
        if case and case.program.accepts(shapes) and _has_like_results(case, general):
            cases.append(case)
        else:
            hopeless.append(zeros)
    return cases


def compile_cases(function: Function, cases: Sequence[Case]) -> Compiled | None:
    """Returns None if the compiler refuses a case whose sizes it cannot know before it runs."""
    general = cases[0].trace
    declarations = general.signature.declare(function.name)
    numbers, branches = itertools.count(1), []
    for place, case in enumerate(cases):
        session = Session(case.trace.signature.rules, case.values, case.assumptions.hints)
        module = case.trace.lower(session)
        names = (*sorted(general.signature.symbols()), *session.data_lines)
        aliases = {name: Size(f"${next(numbers)}") for name in names}
        arguments, results = _shapes(case.trace.signature.avals), _shapes(_results(case))
        branches.append(Branch(module, arguments, results, aliases))
        guards = _guards(case, session)
        nonzero = () if session.scope.allows_zero else case.trace.signature.symbols()
        for constraint, origin in requirements_of(nonzero, guards):
            declarations.require(constraint.substitute(aliases), origin)
        # The branch checks all guards, but these can refuse a call before it starts.
        early = [x for x in guards if not (x.is_on_data or divides_by_symbol(x.lhs - x.rhs))]
        for constraint, origin in requirements_of(nonzero, early):
            declarations.require(_only_in_first(cases[place:], constraint), origin)
    index = "0"
    for place, case in enumerate(cases[1:], 1):
        index = f"max({index}, {place}*(1 - {_sum(case)}))"
    shapes = [_result_shape(cases, place) for place in range(len(branches[0].results))]
    module = join(branches, Size(index), branches[0].arguments, shapes)
    try:
        program = module.compile(declarations, function.options, function.name)
    except (ValueError, NotImplementedError):
        return None
    interface = function.interface(general.staged, module)
    return program, dataclasses.replace(interface, weak_cases=_weak_cases(cases))


def _sets_of(symbols: set[str]) -> Iterator[frozenset[str]]:
    for count in range(1, len(symbols) + 1):
        yield from map(frozenset, itertools.combinations(sorted(symbols), count))


def _shapes(avals: Sequence[Aval]) -> list[Shape]:
    return [list(map(exact, stored_shape(aval))) for aval in avals]


def _results(case: Case) -> Sequence[Aval]:
    results: Sequence[Aval] = case.trace.staged.jaxpr.out_avals
    return results


def _shapes_at(signature: Signature, values: Mapping[str, int]) -> list[list[int]] | None:
    """Returns the arguments' shapes, or None if `shapes` or `constraints` rule these sizes out."""
    sizes = {name: exact(value) for name, value in values.items()}
    try:
        shapes = [[int(str(x.substitute(sizes))) for x in y] for y in _shapes(signature.avals)]
        signature.declare("").solve(shapes, [])
    except (ValueError, ZeroDivisionError):
        return None
    return shapes if all(size >= 0 for shape in shapes for size in shape) else None


def _trace_case(
    function: Function, signature: Signature, zeros: frozenset[str], values: Mapping[str, int]
) -> Case | None:
    """Returns None if the function refuses these sizes."""
    partial = signature.substitute(dict.fromkeys(zeros, 0))
    # Numbers go first, as a function that refuses them would take many retries with symbols.
    fixed = signature.substitute(values)
    if partial.symbols() and not _attempt(function.name, function.trace, fixed, values):
        return None
    if not (made := _attempt(function.name, function.trace_and_compile, partial, values)):
        return None
    (trace, (program, _)), assumptions = made
    return Case(zeros, trace, assumptions, program, values)


def _attempt(
    name: str, job: Job[Result], signature: Signature, values: Mapping[str, int]
) -> tuple[Result, Assumptions] | None:
    """Returns None for any error that a call with these sizes would get from `pliant.jit`."""
    has_symbols = bool(signature.symbols())
    attempts = Attempts(name, signature, values, RetryHints(allow_zero=has_symbols))
    try:
        with compatibility.whole_tracebacks(True):
            return attempts.run(job, is_strict=False)
    except Exception as error:
        compatibility.check(error)
        if has_symbols and compatibility.is_fault(error):
            raise
        return None


def _has_like_results(case: Case, general: Case) -> bool:
    """Whether one signature can describe the results of both."""
    if case.trace.staged.out_tree != general.trace.staged.out_tree:
        return False
    symbols = general.trace.signature.symbols()
    for own, usual in zip(_results(case), _results(general), strict=True):
        if (own.dtype, own.ndim) != (usual.dtype, usual.ndim):
            return False
        if own.weak_type != usual.weak_type and not symbols <= _axes_of(general).keys():
            return False
        for size, usual_size in zip(own.shape, usual.shape, strict=True):
            if not depends_on_data(usual_size) and _excess(case, size, usual_size) is None:
                return False
    return True


def _axes_of(general: Case) -> dict[str, tuple[int, int]]:
    """Returns an argument and an axis for each size, by its text."""
    return {
        str(exact(size)): (place, axis)
        for place, aval in enumerate(general.trace.signature.avals)
        for axis, size in enumerate(aval.shape)
    }


def _weak_cases(cases: Sequence[Case]) -> list[WeakCase]:
    """A program knows nothing of weak types, so Python tells the cases apart where those differ."""
    flags = [tuple(aval.weak_type for aval in _results(case)) for case in cases]
    if len(set(flags)) == 1:
        return []
    axes = _axes_of(cases[0])
    zeros = [[axes[name] for name in sorted(case.zeros)] for case in cases]
    return list(zip(zeros[1:], flags[1:], strict=True))


def _excess(case: Case, size: Dim, usual: Dim) -> str | None:
    """Returns what `size` exceeds `usual` by in this case, if a signature can say so.

    Every call evaluates the sizes of the results, so none may divide by 0 in any case.
    """
    try:
        here = exact(usual).substitute(dict.fromkeys(case.zeros, exact(0)))
    except (ValueError, ZeroDivisionError):
        return None
    excess = str(Size(f"{exact(size)} - ({here})"))
    may_fail = depends_on_data(size) or divides_by_symbol(size) or divides_by_symbol(usual)
    return None if may_fail and excess != "0" else excess


def _result_shape(cases: Sequence[Case], place: int) -> OpenShape:
    """The general case's sizes, each with a term for every case in which it differs."""
    shapes = [stored_shape(_results(case)[place]) for case in cases]

    def size_for(sizes: Sequence[Dim]) -> Size | None:
        if depends_on_data(sizes[0]):
            return None
        terms = [str(exact(sizes[0]))]
        for index, case in enumerate(cases[1:], 1):
            is_chosen = f"max({_margin(cases[index:])}, 0)"
            terms.append(f"{is_chosen}*({_excess(case, sizes[index], sizes[0])})")
        return Size(" + ".join(terms))

    return list(map(size_for, zip(*shapes, strict=True)))


def _guards(case: Case, session: Session) -> list[Guard]:
    """An empty case also guards the symbols that it has given up, since the program keeps them."""
    if not case.zeros:
        return list(session.guards.values())
    pinned = [
        Guard(symbolic_shape(name)[0], "==", case.values[name], True, pin.line)
        for pin in case.assumptions.pins
        for name in sorted(pin.symbols)
    ]
    replaced = [x for x in case.assumptions.guards if x.question not in session.guards]
    return [*pinned, *replaced, *session.guards.values()]


def _only_in_first(cases: Sequence[Case], constraint: Constraint) -> Constraint:
    """Weakens a constraint, so that a call meets it unless it takes the first of these cases."""
    text, gap = str(constraint), f"{constraint.lhs} - ({constraint.rhs})"
    fault = gap if "<=" in text else f"-({gap})" if ">=" in text else f"max({gap}, -({gap}))"
    return Constraint(f"min({_margin(cases)}, {fault}) <= 0")


def _margin(cases: Sequence[Case]) -> str:
    """A size that is positive just where a call takes the first case, and none of the later ones.

    For an empty case it is then 1.
    """
    terms = [f"1 - {_sum(cases[0])}"] if cases[0].zeros else []
    terms += map(_sum, cases[1:])
    return functools.reduce(lambda a, b: f"min({a}, {b})", terms)


def _sum(case: Case) -> str:
    return f"({' + '.join(sorted(case.zeros))})"
