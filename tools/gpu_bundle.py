"""Packs what `make gpu-bundle` has built into one archive, for a machine that has a GPU.

The archive is laid out like a built checkout, so that the tests and gpu_check.py find everything
where they do here. It holds each library that its programs need, but for those of C and C++.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from gpu_check import BUNDLE
from gpu_stages import BUILD, ROOT

MOST_BYTES = 64 << 20
SYSTEM_LIBRARY = re.compile(r"lib(c|m|stdc\+\+|gcc_s)\.so")
STAGING = ROOT / "build-bundle"
PACKAGE, PLUGIN = "build/python/pliant", "pjrt_c_api_pliant_plugin.so"
# Where each file or folder goes, and where it comes from.
SOURCES = {
    **{name: ROOT / name for name in ("LICENSE", "pyproject.toml", "benchmarks", "tools")},
    **{name: ROOT / name for name in ("tests/formats", "tests/python")},
    "build/python": ROOT / "python",
    "packages": STAGING / "packages",
}
PROGRAMS = {
    "bin/run_on_host": STAGING / "run_on_host",
    "build/pliant": BUILD / "pliant",
    f"{PACKAGE}/{PLUGIN}": BUILD / "python/pliant" / PLUGIN,
    "build/emulator/libcuda.so.1": BUILD / "emulator/libcuda.so.1",
    "build/tests/cuda/cublas/libcublasLt.so.13": BUILD / "tests/cuda/cublas/libcublasLt.so.13",
    "build/tests/compiler_test": BUILD / "tests/compiler_test_shared",
    "build/tests/cuda_test": BUILD / "tests/cuda_test_shared",
}


def libraries_of(program: Path) -> dict[str, Path]:
    listed = subprocess.run(["ldd", program], capture_output=True, text=True, check=True).stdout
    found = re.findall(r"(\S+) => (/\S+)", listed)
    return {name: Path(path) for name, path in found if not SYSTEM_LIBRARY.match(name)}


def add_programs(folder: Path) -> None:
    (native,) = STAGING.glob("native/python/pliant/_native*.so")
    programs = PROGRAMS | {f"{PACKAGE}/{native.name}": native}
    for program in list(programs.values()):
        programs |= {f"build/lib/{name}": path for name, path in libraries_of(program).items()}
    # JAX loads the plugin from the package, and a process must not have two copies of it.
    del programs[f"build/lib/{PLUGIN}"]
    for name, source in programs.items():
        target = folder / name
        target.parent.mkdir(parents=True, exist_ok=True)
        subprocess.run(["strip", "-o", target, source], check=True)
        ways = (os.path.relpath(folder / place, target.parent) for place in ("build/lib", PACKAGE))
        search_path = ":".join(f"$ORIGIN/{way}" for way in ways)
        subprocess.run(["patchelf", "--set-rpath", search_path, target], check=True)


def add(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir():
        shutil.copytree(source, target, ignore=shutil.ignore_patterns("__pycache__"))
    else:
        shutil.copyfile(source, target)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=Path, help="a file of StableHLO's cases, or their folder")
    cases = parser.parse_args().cases
    sources = dict(SOURCES)
    if cases:
        if not cases.exists():
            parser.error(f"there is no {cases}")
        sources["cases" if cases.is_dir() else f"cases/{cases.name}"] = cases

    with tempfile.TemporaryDirectory() as folder:
        for name, source in sources.items():
            add(source, Path(folder, name))
        add_programs(Path(folder))
        Path(folder).chmod(0o755)
        BUNDLE.parent.mkdir(exist_ok=True)
        with tarfile.open(BUNDLE, "w:gz", compresslevel=6) as archive:
            archive.add(folder, "pliant-gpu")
    size = BUNDLE.stat().st_size
    print(f"{BUNDLE.relative_to(ROOT)} has {size / 2**20:.1f} MiB")
    if size >= MOST_BYTES:
        sys.exit(f"It must have less than {MOST_BYTES >> 20} MiB.")


if __name__ == "__main__":
    main()
