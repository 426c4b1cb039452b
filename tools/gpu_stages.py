"""The stages of gpu_check.py. Each is a list of commands, which may run at the same time."""

import importlib.metadata
import os
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"
ON_GPU = {"PLIANT_DEVICE": "cuda"}
CUBLAS_IN_WHEELS = "nvidia/*/lib/libcublasLt.so.*"
GTEST_PASSED = r"PASSED +\] [1-9]"


@dataclass(frozen=True)
class Job:
    name: str
    command: list[object]
    variables: dict[str, str] = field(default_factory=dict)
    # Why it cannot run, if that is known beforehand.
    obstacle: str = ""
    # A pattern for the output of a job that finds out by itself that it cannot run.
    excuse: str = ""
    # A pattern for the output, without which a success has checked nothing.
    evidence: str = ""


@dataclass(frozen=True)
class Settings:
    is_emulated: bool
    is_quick: bool
    # What is left here goes into the archive of results.
    folder: Path
    cases: Path

    @property
    def small(self) -> list[str]:
        return ["--small"] if self.is_emulated or self.is_quick else []

    def count(self, on_gpu: int, emulated: int, quick: int) -> int:
        return quick if self.is_quick else emulated if self.is_emulated else on_gpu

    def variables(self) -> dict[str, str]:
        """Those of all jobs. The bundle's pytest lies in `packages`."""
        modules = [BUILD / "python", ROOT / "benchmarks", ROOT / "packages"]
        return {
            "PYTHONPATH": before("PYTHONPATH", modules),
            "PYTHONUNBUFFERED": "1",
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "PLIANT_TEST_GPU": "emulated" if self.is_emulated else "real",
            "JAX_PLATFORMS": "cpu",
            # Otherwise the first process of XLA's would take three quarters of the memory.
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        }

    def driver(self) -> dict[str, str]:
        """The variables of a job that is no test, and so takes whichever driver it finds.

        Pliant looks for cuBLASLt's wheel beside its own, and here it is installed as none.
        """
        if self.is_emulated:
            folders = [BUILD / "emulator"]
        else:
            found = (file for path in sys.path for file in Path(path).glob(CUBLAS_IN_WHEELS))
            folders = [file.parent for file in found]
        return {"LD_LIBRARY_PATH": before("LD_LIBRARY_PATH", folders)}


def before(variable: str, folders: list[Path]) -> str:
    return os.pathsep.join(filter(None, [*map(str, folders), os.environ.get(variable)]))


def benchmark(module: str, *arguments: object) -> list[object]:
    return [sys.executable, "-m", module, *arguments]


def pytest(path: Path, marks: str, **variables: str) -> Job:
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider"]
    name = str(path.relative_to(ROOT))
    command += ["-m", marks, name]
    return Job(name, command, variables, excuse=r"^\d+ skipped in", evidence=r"\d+ passed")


def gtest(name: str, program: str, pattern: str, **variables: object) -> Job:
    command = [BUILD / "tests" / program, f"--gtest_filter={pattern}"]
    texts = {key: str(value) for key, value in variables.items()}
    return Job(name, command, texts, evidence=GTEST_PASSED)


def lack_of_xla(settings: Settings) -> str:
    """Why JAX has no `cuda` platform here, or nothing if it has."""
    if settings.is_emulated:
        return "on the emulator, `make check-bridge` runs it"
    plugins = importlib.metadata.entry_points(group="jax_plugins")
    has_cuda = any("cuda" in plugin.name for plugin in plugins)
    return "" if has_cuda else "JAX's cuda plugin is not installed"


def driver(settings: Settings) -> list[Job]:
    return [Job("driver", benchmark("accelerator.driver", *settings.small), settings.driver())]


def bits(settings: Settings) -> list[Job]:
    command = benchmark("accelerator.bits", "--keep", settings.folder / "bits")
    if settings.is_quick:
        return [Job("bits", [*command, "^kernel/"], settings.driver())]
    parts = settings.count(8, 2, 1)
    return [
        Job(f"bits {part}", [*command, "--part", part, parts], settings.driver())
        for part in range(parts)
    ]


def stablehlo_cases(settings: Settings) -> list[Job]:
    files = sorted(settings.cases.glob("*.xz"))
    if not files:
        obstacle = "there is no file of them: use --cases, or `make gpu-bundle CASES=...`"
        return [Job("StableHLO's cases", [], obstacle=obstacle)]
    options = ["--jobs", settings.count(8, 2, 1), "--every", settings.count(1, 10, 200)]
    command = benchmark("features.stablehlo_suite", *options)
    return [Job(file.name, [*command, file], settings.driver() | ON_GPU) for file in files]


def random_programs(settings: Settings) -> list[Job]:
    """On hardware, each program in the IR also pays for starting the driver in a new process."""
    jobs, count = [], settings.count(30, 30, 2)

    def in_jax(name: str, *arguments: object) -> Job:
        command = [sys.executable, "tests/python/random_programs.py", *arguments]
        return Job(name, command, settings.driver() | ON_GPU, evidence="kernels on the GPU")

    for first in range(0, settings.count(3, 1, 1) * count, count):
        seeds = {"PLIANT_TEST_SEED": first, "PLIANT_TEST_PROGRAMS": count}
        in_ir = f"random programs in the IR from {first}"
        jobs.append(gtest(in_ir, "compiler_test", "RandomPrograms.MatchOnTheGpu", **seeds))
        jobs.append(in_jax(f"random programs in JAX from {first}", count, "--seed", first))
    if not settings.is_quick:
        jobs.append(in_jax("random programs with a long axis", 12, "--long"))
    return jobs


def sanitizer(settings: Settings) -> Job:
    program = shutil.which("compute-sanitizer")
    obstacle = "" if program else "it is not on the PATH"
    if settings.is_emulated:
        obstacle = "it needs a real GPU"
    sample = [BUILD / "tests" / "cuda_test", "--gtest_filter=GpuKernels.*:Compact.*"]
    # The runtime expects some calls of the driver to fail, such as a query of unfinished work.
    command = [program, "--error-exitcode=1", "--report-api-errors=no", *sample]
    return Job("compute-sanitizer", command, {}, obstacle, "Device not supported", GTEST_PASSED)


def tests(settings: Settings) -> list[Job]:
    """The longest jobs come first. A fault ends all work of its process, so they are many."""
    folders = [ROOT / "tests/python/gpu", ROOT / "tests/python/plugin/on_gpu"]
    if settings.is_quick:
        own = [gtest("cuda_test", "cuda_test", "GpuKernels.Transpose*:Cublas.IsAsked*")]
        own.append(pytest(folders[1] / "test_targets.py", "not slow"))
    else:
        count = settings.count(6, 2, 1)
        own = [
            gtest(f"cuda_test {i}", "cuda_test", "*", GTEST_TOTAL_SHARDS=count, GTEST_SHARD_INDEX=i)
            for i in range(count)
        ]
        files = [file for folder in folders for file in sorted(folder.glob("test_*.py"))]
        own += [pytest(file, "not (large or download or toolkit)") for file in files]
    return [*stablehlo_cases(settings), sanitizer(settings), *own, *random_programs(settings)]


def bridge(settings: Settings) -> list[Job]:
    sample = ["a_call_waits_for_long_xla_work"] if settings.is_quick else []
    command = [sys.executable, "tests/python/gpu/bridge_checks.py", *settings.small, *sample]
    with_xla = settings.driver() | {"JAX_PLATFORMS": "cuda,cpu"}
    safely = with_xla | {"PLIANT_SYNCHRONIZE": "1"}
    with_plugin = settings.driver() | ON_GPU | {"JAX_PLATFORMS": "pliant,cpu"}
    return [
        Job("bridge to XLA", command, with_xla, lack_of_xla(settings)),
        Job("bridge to XLA in the safe mode", command, safely, lack_of_xla(settings)),
        Job("bridge to the plugin", command, with_plugin),
    ]


def products(settings: Settings) -> list[Job]:
    command = benchmark(
        "accelerator.products", *settings.small, *(["bf16"] if settings.is_quick else [])
    )
    return [Job("products", command, settings.driver(), excuse="cuBLASLt took none")]


def large(settings: Settings) -> list[Job]:
    if settings.small:
        return [Job("large arrays", [], obstacle="they have no small form")]
    return [pytest(ROOT / "tests/python/test_memory.py", "large", **ON_GPU, **settings.driver())]


def speed(settings: Settings) -> list[Job]:
    command = benchmark("accelerator.race", *settings.small)
    if settings.small:
        command += ["softmax"] if settings.is_quick else []
    return [
        Job(
            "speed",
            command,
            settings.driver(),
            "" if settings.is_emulated else lack_of_xla(settings),
        )
    ]


# The seconds of each stage on a real GPU, and its jobs.
STAGES: dict[str, tuple[int, Callable[[Settings], list[Job]]]] = {
    "driver": (30, driver),
    "bits": (50, bits),
    "tests": (140, tests),
    "bridge": (45, bridge),
    "products": (35, products),
    "large": (40, large),
    "speed": (220, speed),
}
