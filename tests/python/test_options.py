"""What each compiler option does, through `compiler_options=` and the command line."""

import json
import re
import runpy
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from commands import fails, succeeds
from helpers import ADD, ROOT, assert_same, counting, normal

import pliant

# JAX 0.10.2 has no public name for it.
EffortLevel = getattr(jax, "CompilerEffortLevel", None) or jax._src.config.EffortLevel  # noqa: TID251


def model(w, x):
    y = jax.nn.softmax(jnp.tanh(x @ w))
    return jnp.pad(y, ((0, 0), (2, 1)))[:, ::2].cumsum(1), jnp.argsort(x[:, 0]), x.argmax(1)


def test_each_level_has_code_of_its_own_and_the_same_results(tmp_path, monkeypatch):
    monkeypatch.setenv("PLIANT_CACHE_DIR", str(tmp_path))
    args = normal(32, 45), normal(21, 32)
    expected = jax.jit(model)(*args)
    plans = set()
    for level in ("O0", 1, EffortLevel.O2, "O3"):
        f = pliant.jit(model, (None, "n, _"), compiler_options={"optimization_level": level})
        assert_same(f(*args), expected)
        plans.add(pliant.explain(f))
    assert len(plans) == 4
    with counting(kernels_generated=0):
        options = {"exec_time_optimization_effort": -1.0}
        pliant.jit(model, (None, "n, _"), compiler_options=options)(*args)


def test_run_backend_only_simplifies_nothing():
    def fun(w, x):
        return model(w, x), x @ w

    args = normal(32, 45), normal(21, 32)
    counts = []
    for backend_only in (False, True):
        f = pliant.jit(fun, (None, "n, _"), compiler_options={"run_backend_only": backend_only})
        assert_same(f(*args), jax.jit(fun)(*args))
        counts.append(pliant.explain(f).count("product of"))
    assert counts == [1, 2]


def test_a_passthrough_may_share_its_argument():
    x, host = jnp.array(normal(9)), normal(9)
    for shares in (False, True):
        f = pliant.jit(lambda x: (-x, x), compiler_options={"alias_passthrough_params": shares})
        assert_same(f(x), (-host, host))
        assert (f(x)[1].unsafe_buffer_pointer() == x.unsafe_buffer_pointer()) == shares
        assert not np.shares_memory(f(host)[1], host)


def test_a_gradient_is_fitted_into_less_memory():
    def loss(w, x):
        for _ in range(12):
            x = jnp.tanh(x @ w)
        return x.sum()

    def run(**options):
        f = pliant.jit(jax.grad(loss, 1), compiler_options=options)
        return f(normal(32, 32) / 4, normal(512, 32))

    def needed(level):
        with pytest.raises(MemoryError, match="but device_memory_size is 1024") as error:
            run(device_memory_size="1KiB", memory_fitting_level=level)
        return int(re.search(r"needs (\d+) bytes", str(error.value))[1])

    assert needed("O3") <= needed("O2") < 0.7 * needed("O0")
    assert_same(run(device_memory_size=needed("O2")), run())


def test_dumps(tmp_path, capfd):
    def fun(x):
        return x + 1

    def dump(**options):
        pliant.jit(fun, compiler_options=options)(normal(3))
        return sorted(path.name.split(".", 1)[1] for path in tmp_path.rglob("*.txt"))

    fun.__name__ = "../a/b c"
    folder = tmp_path / "new" / "dumps"
    assert dump(xla_dump_to=folder, xla_dump_hlo_module_re="^other") == []
    assert dump(xla_dump_hlo_as_text=True) == []
    assert "before_optimizations.txt\nfunc @" in capfd.readouterr().out
    names = dump(xla_dump_to=folder, xla_dump_hlo_module_re="b c$", xla_dump_hlo_pass_re="fuse$|zz")
    assert [re.sub(r"\d+\.", "", name) for name in names] == [
        f"___a_b_c.{title}.txt"
        for title in ("after_fuse", "after_optimizations", "before_optimizations", "plan")
    ]
    assert "fusion" in next(folder.glob("*after_fuse*")).read_text()
    with pytest.raises(ValueError, match=r"xla_dump_hlo_pass_re.* not a regular expression"):
        dump(xla_dump_hlo_pass_re="(")
    with pytest.raises(OSError, match="for xla_dump_to"):
        dump(xla_dump_to=next(folder.iterdir()))
    assert dump(xla_dump_hlo_module_re="(" * 60 + "." + ")+" * 60 + "!") == names
    for pattern, cause in [("(a{9999}){9999}", "counted repeat"), ("(" * 9999, "over 256 bytes")]:
        with pytest.raises(ValueError, match=cause):
            dump(xla_dump_hlo_pass_re=pattern)


def test_names_stay_text_in_dumps_and_traces(tmp_path):
    name = '../"ü"\\\n}\x1b{0} %s'
    scope = {}
    exec(
        compile("def fun(tree): return tree[name] * 2", f"{name}.py", "exec"), {"name": name}, scope
    )
    scope["fun"].__name__ = name
    f = pliant.jit(scope["fun"], "n", compiler_options={"xla_dump_to": tmp_path / "dumps"})
    pliant.bench(f, {name: normal(3)}).save_trace(tmp_path / "trace.json")
    assert "ü" in str(json.loads((tmp_path / "trace.json").read_text()))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["dumps", "trace.json"]
    texts = [pliant.explain(f), *(path.read_text() for path in (tmp_path / "dumps").iterdir())]
    assert [text for text in texts if "\x1b" in text or "\n}\\x1b" in text] == []
    for path in (tmp_path / "dumps").glob("*optimizations.txt"):
        assert "ü" in succeeds("opt", path)


def test_options_on_the_command_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("f.mlir").write_text(ADD.replace("32>,", "32> {jax.buffer_donor = true},", 1))
    drop = ("--option", "drop_donated_results=true")
    assert "] donor" in succeeds("opt", "f.mlir")
    Path("once.ir").write_text(succeeds("opt", "f.mlir", "-p", "donate"))
    assert succeeds("opt", "once.ir", "-p", "donate") == Path("once.ir").read_text()
    assert "] donated=0" in Path("once.ir").read_text()
    assert "] updated=0" in succeeds("opt", *drop, "f.mlir", "-p", "donate")

    succeeds("compile", "f.mlir", *drop, "--option", "optimization_level=O0", "-o", "f.pliant")
    np.save("x.npy", normal(5, 3))
    assert succeeds("run", "f.pliant", "x.npy", "x.npy", "-o", "y.npy") == "updated0: f32[5, 3]\n"
    assert_same(np.load("y.npy"), 2 * normal(5, 3))

    assert "nearest is optimization_level" in fails("explain", "f.mlir", "--option", "opt_level=1")
    assert "name=value" in fails("explain", "f.mlir", "--option", "isa")
    assert "compiled already" in fails("explain", "f.pliant", *drop)
    assert "must follow" in fails(
        "opt", "f.mlir", "-p", "fit_memory", "--option", "device_memory_size=9"
    )


def test_the_manual_has_every_option():
    names = re.findall(r"^ *(\w+): \w", succeeds("compile", "--help").split("options:")[-1], re.M)
    manual = (ROOT / "docs" / "options.md").read_text()
    assert len(names) > 10
    assert [name for name in names if f"`{name}`" not in manual] == []


def test_options_that_only_tune_xla_are_ignored(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = {
        "xla_cpu_enable_fast_math": True,
        "xla_backend_optimization_level": 0,
        "xla_disable_hlo_passes": "algsimp",
        "xla_cpu_ftz": True,
        "xla_dump_hlo_as_proto": False,
        "xla_gpu_ftz": False,  # It demands something, but not of a CPU.
    }
    x = np.float32([np.nan, np.inf, 1])
    f = pliant.jit(lambda x: x - x, "n", compiler_options=options | {"device": "cpu"})
    np.testing.assert_array_equal(f(x), [np.nan, np.nan, 0])
    Path("f.mlir").write_text(ADD)
    assert succeeds("explain", "f.mlir", "--option", "xla_gpu_autotune_level=0")


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"xla_cpu_enable_fastmath": True}, ValueError, "nearest is xla_cpu_enable_fast_math$"),
        ({"xla_dump_too": "-"}, ValueError, "nearest is xla_dump_to$"),
        ({"xla_embed_ir_in_executable": "maybe"}, ValueError, "true or false"),
        ({"xla_cpu_max_isa": "AVX3"}, ValueError, "xla_cpu_max_isa is one of XLA's levels"),
        ({"xla_dump_hlo_as_dot": True}, NotImplementedError, "xla_dump_hlo_as_dot .* text only"),
        ({"xla_cpu_ftz": False, "device": "cpu"}, NotImplementedError, "xla_cpu_ftz .* denormal"),
        ({"xla_gpu_ftz": False, "device": "cuda"}, NotImplementedError, "xla_gpu_ftz .* denormal"),
    ],
)
def test_an_option_of_xlas_that_is_wrong_or_cannot_be_met(options, error, message):
    with pytest.raises(error, match=message):
        pliant.compile(ADD, compiler_options=options)


def test_xlas_cap_on_the_instruction_set_is_honoured():
    def plan(**options):
        return pliant.explain(pliant.compile(ADD, compiler_options=options | {"device": "cpu"}))

    assert plan(xla_cpu_max_isa="sse4_2") == plan(isa="sse2")
    assert plan(xla_cpu_max_isa="AMX") == plan()
    assert plan(xla_cpu_max_isa="SSE4_2", isa="avx2") == plan(isa="avx2") != plan(isa="sse2")


def test_each_option_of_this_xla_is_known():
    tool = runpy.run_path(str(ROOT / "tools/xla_options.py"))
    installed = tool["installed_options"]()
    assert installed["xla_cpu_enable_fast_math"]
    assert installed.items() <= tool["listed_options"]().items(), "run tools/xla_options.py"
