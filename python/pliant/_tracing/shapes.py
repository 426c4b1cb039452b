"""Applies the `shapes` and `constraints` of `pliant.jit` to the arrays of one call.

With `shapes=("n, _", "n")`, arrays of the types `f32[5, 3]` and `i32[5]` have the signature
`f32[n, 3], i32[n]`, and solving it gives `n = 5`.

JAX's expressions belong to the scope of one trace, and assume that each symbol is at least 1. So
sizes are solved and substituted as the compiler's own expressions, which are exact.
"""

import contextlib
import functools
import re
import tokenize
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from jax.export import SymbolicScope, symbolic_shape

from pliant._jax.arrays import Aval, stored_shape
from pliant._jax.tracing import Dim, symbols_of, text_of
from pliant._native import Constraint, Declarations, Size

_WRONG_SIZE = re.compile(r"in dimension (\d+): different size (-?\d+)")
_PARSE_ERRORS = (ValueError, IndexError, SyntaxError, ZeroDivisionError, tokenize.TokenError)


@dataclass(frozen=True)
class Signature:
    """The leaves of a function's arguments, with symbols for the sizes that may vary."""

    names: tuple[str, ...]
    avals: tuple[Aval, ...]
    constraints: tuple[Constraint, ...] = ()  # in the symbols that the avals have
    # The constraints as the user wrote them, since JAX takes `n == 2*m` as a rule for rewriting.
    rules: tuple[str, ...] = ()

    def symbols(self) -> set[str]:
        return symbols_of(*(size for aval in self.avals for size in aval.shape))

    def symbolic_axes(self) -> list[list[int]]:
        return [[i for i, size in enumerate(aval.shape) if symbols_of(size)] for aval in self.avals]

    @functools.cached_property
    def types(self) -> tuple[str, ...]:
        """Equal signatures have equal `types`. Their avals differ, as each has its own scope."""
        return tuple(
            f"{'weak ' * aval.weak_type}{aval.dtype}[{', '.join(map(str, aval.shape))}]"
            for aval in self.avals
        )

    def has_kinds_of(self, given: Sequence[Aval]) -> bool:
        """Whether these types differ from its own in no more than their sizes."""
        return all(
            (a.dtype, a.weak_type, a.ndim) == (b.dtype, b.weak_type, b.ndim)
            for a, b in zip(self.avals, given, strict=True)
        )

    def declare(self, source_name: str) -> Declarations:
        declarations = Declarations(source_name)
        for name, aval in zip(self.names, self.avals, strict=True):
            declarations.add_argument(name, list(map(exact, stored_shape(aval))))
        for constraint in self.constraints:
            declarations.require(constraint, "the constraints")
        return declarations

    def solve(self, given: Sequence[Aval]) -> dict[str, int]:
        """Returns the value of each symbol for these arrays. Raises if their sizes do not fit."""
        symbols = sorted(self.symbols())
        values = self.declare("").solve([stored_shape(aval) for aval in given], symbols)
        return dict(zip(symbols, values, strict=True))

    def avals_in(self, scope: SymbolicScope) -> tuple[Aval, ...]:
        return tuple(_in_scope(aval, scope, {}) for aval in self.avals)

    def substitute(self, replacements: Mapping[str, int | str]) -> "Signature":
        """Replaces the named symbols with numbers or other symbols, and leaves the rest free."""
        if not replacements:
            return self
        values = {name: exact(value) for name, value in replacements.items()}
        constraints = (constraint.substitute(values) for constraint in self.constraints)
        rules = [str(constraint) for constraint in constraints if constraint.symbols()]
        scope = SymbolicScope(rules)
        avals = (_in_scope(aval, scope, values) for aval in self.avals)
        return _with_constraints(self.names, avals, rules, scope, drop_unknown=True)


def exact(size: Dim) -> Size:
    return Size(text_of(size))


def _in_scope(aval: Aval, scope: SymbolicScope, values: Mapping[str, Size]) -> Aval:
    """Moves a type to another scope, with `values` in place of some symbols."""
    if not symbols_of(*aval.shape):
        return aval
    sizes = (
        exact(size).substitute(values) if symbols_of(size) & values.keys() else text_of(size)
        for size in aval.shape
    )
    moved: Aval = aval.update(shape=symbolic_shape(", ".join(map(str, sizes)), scope=scope))
    return moved


def check_constraints(constraints: Iterable[str]) -> tuple[str, ...]:
    if isinstance(constraints, str):
        raise TypeError(f"`constraints` takes a sequence of strings, such as ({constraints!r},)")
    if not isinstance(constraints, Iterable):
        raise TypeError(f"`constraints` takes a sequence of strings, not {constraints!r}")
    checked = tuple(constraints)
    for count, constraint in enumerate(checked, 1):
        try:
            SymbolicScope(checked[:count])
        except _PARSE_ERRORS as error:
            raise ValueError(f"cannot use the constraint {constraint!r}: {error}") from None
    return checked


def symbolic_signature(
    names: Sequence[str], given: Sequence[Aval], specs: Sequence[str | None], rules: Sequence[str]
) -> Signature:
    """`specs` has an entry of `shapes` for each leaf, and `rules` are the user's constraints."""
    scope = SymbolicScope(rules)
    avals = (_apply_spec(*leaf, scope, rules) for leaf in zip(names, given, specs, strict=True))
    return _with_constraints(names, avals, rules, scope, drop_unknown=False)


def _apply_spec(
    name: str, aval: Aval, spec: object, scope: SymbolicScope, rules: Sequence[str]
) -> Aval:
    if spec is None:
        return Aval(aval.shape, aval.dtype, aval.weak_type)
    if not isinstance(spec, str):
        raise TypeError(
            f"the entry of `shapes` for `{name}` must be a string, such as 'n, 3', or None, "
            f"but is {spec!r}"
        )
    misfit = f"`{name}` has the shape {aval.shape}, which does not fit {spec!r}"
    try:
        shape = symbolic_shape(spec, scope=scope, like=aval.shape)
    except IndexError:
        raise ValueError(f"{misfit}: its rank is only {aval.ndim}") from None
    except _PARSE_ERRORS as error:
        raise ValueError(f"{misfit}: {_reason_of_misfit(error, spec, aval, rules)}") from None
    if len(shape) != aval.ndim:
        raise ValueError(f"{misfit}: its rank is {aval.ndim}, not {len(shape)}")
    return Aval(shape, aval.dtype, aval.weak_type)


def _reason_of_misfit(error: Exception, spec: str, aval: Aval, rules: Sequence[str]) -> str:
    """JAX calls a wrong fixed size a syntax error, even one that a constraint has fixed."""
    wrong_size = _WRONG_SIZE.search(str(error))
    if wrong_size is None:
        return " ".join(str(error).split())
    axis, size = wrong_size.groups()
    reason = f"axis {axis} must have size {size}"
    with contextlib.suppress(*_PARSE_ERRORS):  # Then the spec is wrong without any constraint.
        symbols = symbols_of(*symbolic_shape(spec, like=aval.shape))
        if causes := [x for x in rules if "==" in x and symbols & Constraint(x).symbols()]:
            reason += f" where {' and '.join(causes)}"
    return reason


def _with_constraints(
    names: Sequence[str],
    avals: Iterable[Aval],
    rules: Sequence[str],
    scope: SymbolicScope,
    drop_unknown: bool,
) -> Signature:
    """States each constraint in the symbols that the shapes have.

    JAX takes `n == 2*m` as a rule that rewrites `n`, so that no shape mentions `n` afterwards. The
    constraint `n <= 8` then becomes `2*m - 8 <= 0`.
    """
    signature = Signature(tuple(names), tuple(avals))
    known, constraints = signature.symbols(), []
    for rule in rules:
        constraint = Constraint(rule)
        if not constraint.symbols() <= known:
            lhs, rhs = symbolic_shape(f"{constraint.lhs}, {constraint.rhs}", scope=scope)
            constraint.lhs, constraint.rhs = exact(lhs - rhs), exact(0)
        if not (unknown := constraint.symbols() - known):
            constraints.append(constraint)
        elif not drop_unknown:
            raise ValueError(
                f"the constraint {rule!r} is on `{min(unknown)}`, which is not a size in `shapes`"
            )
    return Signature(signature.names, signature.avals, tuple(constraints), tuple(rules))
