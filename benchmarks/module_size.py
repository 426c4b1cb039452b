"""The time and memory to compile modules of several kinds, at a usual size and at ten times that.

Each figure comes from a new process with an empty cache. Exits 1 unless all grow about linearly.
"""

import sys
import time

from memory import in_new_process, peak_of

import pliant

SLACK = 1.5
ARRAY, SQUARE = "tensor<?x16xf32>", "tensor<16x16xf32>"


def module(arguments, lines, results):
    signature = ", ".join(f"{name}: {kind}" for name, kind in arguments)
    types = ", ".join([ARRAY] * len(results))
    body = "\n".join([*lines, f"return {', '.join(results)} : {types}"])
    return f"func.func @main({signature}) -> ({types}) {{\n{body}\n}}"


def long_chain(count):
    ops = ["tanh %v{0}", "add %v{0}, %v0", "multiply %v{0}, %v{0}"]
    lines = [f"%v{i + 1} = stablehlo.{ops[i % 3].format(i)} : {ARRAY}" for i in range(count)]
    return module([("%v0", ARRAY)], lines, [f"%v{count}"])


def products(count):
    line = "%v{1} = stablehlo.dot %v{0}, %w{0} : ({2}, {3}) -> {2}"
    lines = [line.format(i, i + 1, ARRAY, SQUARE) for i in range(count)]
    return module(
        [("%v0", ARRAY), *((f"%w{i}", SQUARE) for i in range(count))], lines, [f"%v{count}"]
    )


def separate_results(count):
    lines = [f"%r{i} = stablehlo.negate %x{i} : {ARRAY}" for i in range(count)]
    return module(
        [(f"%x{i}", ARRAY) for i in range(count)], lines, [f"%r{i}" for i in range(count)]
    )


def tied_sizes(count):
    lines = [f"%v{i + 1} = stablehlo.add %v{i}, %x{i} : {ARRAY}" for i in range(count)]
    return module(
        [("%v0", ARRAY), *((f"%x{i}", ARRAY) for i in range(count))], lines, [f"%v{count}"]
    )


def tied_in_pairs(count):
    lines = [f"%r{i} = stablehlo.add %x{i}, %y{i} : {ARRAY}" for i in range(count)]
    arguments = [(f"%{name}{i}", ARRAY) for name in "xy" for i in range(count)]
    return module(arguments, lines, [f"%r{i}" for i in range(count)])


def tied_backwards(count):
    lines = [f"%v{i} = stablehlo.add %v{i + 1}, %x{i} : {ARRAY}" for i in reversed(range(count))]
    arguments = [*((f"%x{i}", ARRAY) for i in range(count)), (f"%v{count}", ARRAY)]
    return module(arguments, lines, ["%v0"])


def loops(count):
    loop = """%v{1}:2 = stablehlo.while(%x = %v{0}#0, %go = %start) : {2}, tensor<i1>
      cond {{ stablehlo.return %go : tensor<i1> }}
      do {{ %y = stablehlo.tanh %x : {2}
            %stop = stablehlo.not %go : tensor<i1>
            stablehlo.return %y, %stop : {2}, tensor<i1> }}"""
    lines = [loop.format(i, i + 1, ARRAY) for i in range(count)]
    return module([("%v0", ARRAY), ("%start", "tensor<i1>")], lines, [f"%v{count}#0"])


def constant(count):
    numbers = ", ".join(["[" + ", ".join(["0.125"] * 16) + "]"] * count)
    lines = [
        f"%c = stablehlo.constant dense<[{numbers}]> : tensor<{count}x16xf32>",
        "%y = stablehlo.concatenate %x, %c, dim = 0"
        f" : ({ARRAY}, tensor<{count}x16xf32>) -> {ARRAY}",
    ]
    return module([("%x", ARRAY)], lines, ["%y"])


USUAL_SIZES = {
    long_chain: 3000,
    products: 1000,
    separate_results: 500,
    tied_sizes: 500,
    tied_in_pairs: 500,
    tied_backwards: 500,
    loops: 300,
    constant: 30_000,
}


def cost(kind, count):
    pliant.compile(kind(2))
    text, start = kind(count), time.perf_counter()
    mebibytes = peak_of(lambda: pliant.compile(text))
    return time.perf_counter() - start, max(mebibytes, 1)  # Less may fit what was freed before.


if __name__ == "__main__":
    print(f"{'':18}{'count':>8}{'seconds':>10}{'times 10':>10}{'MiB':>8}{'times 10':>10}")
    is_linear = True
    for kind, count in USUAL_SIZES.items():
        usual, large = (
            min(in_new_process(cost, kind, size) for _ in range(3)) for size in (count, 10 * count)
        )
        print(
            f"{kind.__name__:18}{count:8}{usual[0]:10.2f}{large[0]:10.2f}",
            f"{usual[1]:7.0f}{large[1]:10.0f}",
            flush=True,
        )
        is_linear &= all(b <= 10 * SLACK * a for a, b in zip(usual, large, strict=True))
    sys.exit(0 if is_linear else 1)
