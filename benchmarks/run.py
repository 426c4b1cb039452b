"""Measures the figures that the docs quote, and prints them as the docs' Markdown tables.

Each part runs in a new process. A part that needs other packages gets them in an environment of
its own under build-benchmarks/. Options after `--` go to each part, which explains them under
`-- --help`. The exit status is 1 if a part fails or misses one of its goals.
"""

import os
import re
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

from harness import ROOT, new_parser, progress

# Each part is a module in this folder, with its arguments.
DEFAULT_PARTS = {
    "race": "speed.race",
    "kinds": "speed.kinds",
    "gemm": "speed.gemm",
    "pallas": "speed.pallas",
    "dispatch": "speed.dispatch",
    "data_dependent": "speed.data_dependent",
    "grids": "scaling.grids",
}
PARTS = DEFAULT_PARTS | {
    "low_precision": "speed.low_precision",
    "memory": "scaling.memory",
    "encoder": "scaling.encoder",
    "module_size": "scaling.module_size",
    "soak": "scaling.soak",
    "levels": "features.levels",
    "donation": "features.donation",
    "processes": "features.processes",
    "tuned_gemm": "speed.gemm --tune 120 --seeds 0 1 2",
    "tuning_range": "features.tuning range",
    "tuning_recovery": "features.tuning recovery",
    "tuning_harm": "features.tuning harm",
    "stablehlo_suite": "features.stablehlo_suite",
    "gpu_agreement": "accelerator.agreement",
    "gpu_counts": "accelerator.counts",
    "gpu_race": "accelerator.race",
    "gpu_products": "accelerator.products",
    "models": "rivals.models",
    "runtimes": "rivals.runtimes",
    "tvm": "rivals.against_tvm",
}
RUNTIMES = "iree-base-compiler iree-base-runtime onnx onnxruntime"
# What each module needs beyond the packages of .venv.
PACKAGES = {
    "speed.gemm": "mkl;platform_machine=='x86_64'",
    "rivals.models": f"{RUNTIMES} onnxscript torch transformers>=5",
    "rivals.runtimes": RUNTIMES,
    # TVM 0.27 crashes with its FFI 0.1.16.
    "rivals.against_tvm": "apache-tvm apache-tvm-ffi==0.1.14.post0 cloudpickle psutil tornado"
    " xgboost-cpu",
}
# A table's header, the rest of it, and its caption.
TABLE = re.compile(r"^(\|.*\n)(?:\|.*\n)+\n\*Measured on .*\n", re.MULTILINE)


def python_for(module: str) -> Path:
    """An environment of its own lies over this one, so both have the same Pliant and JAX."""
    if module not in PACKAGES:
        return Path(sys.executable)
    folder = ROOT / "build-benchmarks" / module
    venv.create(folder, symlinks=True)
    own = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    (own / "base.pth").write_text(
        f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})"
    )
    python = folder / "bin" / "python"
    install = [python, "-m", "pip", "install", "--quiet", *PACKAGES[module].split()]
    subprocess.run(install, stdout=sys.stderr, check=True)
    return python


def update_docs(output: str) -> None:
    """Puts each table of the output in place of the docs' table that has the same header."""
    tables = {table[1]: table[0] for table in TABLE.finditer(output)}
    for page in ROOT / "README.md", *ROOT.glob("docs/*.md"):
        page.write_text(TABLE.sub(lambda old: tables.get(old[1], old[0]), page.read_text()))


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument(
        "parts", nargs="*", help=f"any of {', '.join(PARTS)}; by default the first seven"
    )
    parser.add_argument("--update-docs", action="store_true", help="also rewrite the docs' tables")
    split = [*sys.argv, "--"].index("--")
    options, passed_on = parser.parse_args(sys.argv[1:split]), sys.argv[split + 1 :]
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()}; the parts are {', '.join(PARTS)}")

    # Where these are set for an old OpenBLAS, they would slow a current NumPy.
    os.environ.pop("OPENBLAS_CORETYPE", None)
    os.environ.pop("OPENBLAS_L2_SIZE", None)
    os.environ["PYTHONPATH"] = str(ROOT / "benchmarks")
    failed = []
    for part in options.parts or DEFAULT_PARTS:
        progress(f"== {part}")
        module, *arguments = PARTS[part].split()
        command = [python_for(module), "-m", module, *arguments, *passed_on]
        done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
        print(done.stdout, end="", flush=True)
        if options.update_docs:
            update_docs(done.stdout)
        if done.returncode:
            failed.append(part)
    if failed:
        sys.exit(f"These parts failed or missed a goal: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
