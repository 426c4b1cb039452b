"""The arguments of `pliant.jit` that decide what is traced and compiled."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import jax

from pliant._calls.call import as_pure_function
from pliant._calls.parameters import Parameters


@dataclass(frozen=True)
class Settings:
    shapes: Any
    constraints: tuple[str, ...]
    strict: bool
    static_argnums: tuple[int, ...]
    static_argnames: tuple[str, ...]
    donate_argnums: tuple[int, ...]
    donate_argnames: tuple[str, ...]
    compiler_options: Mapping[str, str]

    def parameters_of(self, fun: Callable[..., Any]) -> Parameters:
        return Parameters(fun, self.shapes, self.static_argnums, self.static_argnames)

    def staged(self, fun: Callable[..., Any], parameters: Parameters) -> Any:
        """Returns a `jax.jit` function to trace, which takes the arguments as a `Call` has them."""
        return jax.jit(
            as_pure_function(fun, parameters, {*self.donate_argnums, *self.donate_argnames}),
            static_argnums=self.static_argnums,
            static_argnames=self.static_argnames,
            donate_argnums=self.donate_argnums,
            donate_argnames=self.donate_argnames or None,  # Names need a signature.
            keep_unused=True,
        )
