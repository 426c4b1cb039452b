"""Runs test cases of the StableHLO project through `pliant.compile`, or through XLA.

Pliant compiles each case once, and runs it on every set of inputs that it has. XLA compiles again
for each size. The goal is that 99.5% of the cases pass.

The cases are not in this repository, and docs/coverage.md says where they come from. They are read
from an xz-compressed file with one JSON object on each line:

  {"name": "group/case", "module": TEXT, "runs": [{"inputs": [ARRAY], "outputs": [ARRAY]}]}

An ARRAY is {"dtype": NumPy's name, "shape": [SIZE], "data": its bytes in base64}.
"""

import base64
import json
import lzma
import re
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import jax
import ml_dtypes
import numpy as np
from harness import new_parser, print_table, progress, require, side
from jax.extend.backend import get_backend, get_compile_options
from jax.extend.mlir import ir, refine_polymorphic_shapes
from jax.extend.mlir.dialects import func, stablehlo
from jax.interpreters import mlir

Arrays = Sequence[np.ndarray]


def refine(module: ir.Module, inputs: Arrays) -> ir.Module:
    """Wraps a dynamic @main in a static one, with its i64 scalars as constants."""
    inner = next(f for f in module.body.operations if f.sym_name.value == "main")
    inner.attributes["sym_name"] = ir.StringAttr.get("dynamic_main")
    inner.attributes["sym_visibility"] = ir.StringAttr.get("private")
    wanted, results = inner.type.inputs, inner.type.results
    given = [
        ir.RankedTensorType.get(x.shape, t.element_type)
        for x, t in zip(inputs, wanted, strict=True)
    ]
    with ir.InsertionPoint(module.body):
        outer = func.FuncOp("main", (given, results))
    with ir.InsertionPoint(outer.add_entry_block()):
        args = [
            mlir.ir_constant(x) if str(t) == "tensor<i64>" else stablehlo.convert(t, arg)
            for x, t, arg in zip(inputs, wanted, outer.arguments, strict=True)
        ]
        func.ReturnOp(func.CallOp(inner, args).results)
    return ir.Module.parse(refine_polymorphic_shapes(mlir.module_to_bytecode(module)))


def run_on_xla(text: str, inputs: Arrays) -> list[np.ndarray]:
    backend = get_backend("cpu")
    if re.search(r"tensor<[\dx]*\?", text):
        with mlir.make_ir_context(), ir.Location.unknown():
            text = str(refine(ir.Module.parse(text), inputs))
    loaded = backend.compile_and_load(text, backend.devices()[:1], get_compile_options(1, 1))
    return [np.asarray(y) for y in loaded.execute([jax.device_put(x) for x in inputs])]


def compile_with(engine: str, text: str) -> Callable[[Arrays], Arrays]:
    if engine == "xla":
        return lambda inputs: run_on_xla(text, inputs)
    import pliant

    executable = pliant.compile(text)
    return lambda inputs: [np.asarray(y) for y in jax.tree.leaves(executable(*inputs))]


def unpack(array: dict[str, Any]) -> np.ndarray:
    dtype = getattr(ml_dtypes, array["dtype"], array["dtype"])
    return np.frombuffer(base64.b64decode(array["data"]), dtype).reshape(array["shape"])


def compare(got: np.ndarray, want: np.ndarray) -> None:
    if (got.shape, got.dtype) != (want.shape, want.dtype):
        raise AssertionError(f"got {got.dtype}{got.shape}, want {want.dtype}{want.shape}")
    if not jax.dtypes.issubdtype(want.dtype, np.inexact):
        np.testing.assert_array_equal(got, want)
        return
    # This allows another order of summation. Floats of 8 bits or fewer must match exactly.
    tolerance = max(4 * float(ml_dtypes.finfo(want.dtype).eps), 1e-4) if want.itemsize > 1 else 0
    wide = np.complex128 if want.dtype.kind == "c" else np.float64
    got, want = got.astype(wide), want.astype(wide)
    finite = np.abs(want[np.isfinite(want)])
    typical = float(np.median(finite)) if finite.size else 0.0
    np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance * max(typical, 0.01))


def run_case(engine: str, case: dict[str, Any]) -> None:
    jax.config.update("jax_enable_x64", True)
    run = compile_with(engine, case["module"])
    for sample in case["runs"]:
        results = run([unpack(x) for x in sample["inputs"]])
        for got, want in zip(results, sample["outputs"], strict=True):
            compare(got, unpack(want))


def group_of(case: dict[str, Any]) -> str:
    return case["name"].split("/")[0]


def count_passes(engine: str, cases: list[dict[str, Any]]) -> Counter[str]:
    passed: Counter[str] = Counter()
    with side(patience=60) as ask:
        for case in cases:
            try:
                ask(run_case, engine, case)
                passed[group_of(case)] += 1
            except RuntimeError as error:
                progress(f"{case['name']} fails: ...{' '.join(str(error).split())[-300:]}")
    return passed


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("cases", help="the file of cases")
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression on names")
    parser.add_argument("--engine", choices=["pliant", "xla"], default="pliant")
    parser.add_argument("--every", type=int, default=1, help="run only one case in so many")
    parser.add_argument("--jobs", type=int, default=1, help="the number of processes")
    options = parser.parse_args()

    with lzma.open(options.cases, "rt") as lines:
        cases = [x for x in map(json.loads, lines) if re.search(options.pattern, x["name"])]
    cases = cases[:: options.every]
    shares = [cases[index :: options.jobs] for index in range(options.jobs)]
    with ThreadPoolExecutor(options.jobs) as pool:
        passed = sum(pool.map(partial(count_passes, options.engine), shares), Counter[str]())
    tried = Counter(map(group_of, cases))
    print_table(["Group", "Cases", "Passed"], [[x, tried[x], passed[x]] for x in tried])
    require({"99.5% of the cases should pass": passed.total() >= 0.995 * max(tried.total(), 1)})


if __name__ == "__main__":
    main()
