"""Checks and times the GPU back end on this machine's GPU, in under ten minutes.

It needs only a driver, Python, JAX and NumPy. It uses the build of the folder that it lies in, if
that was made for this Python. Otherwise it unpacks what `make gpu-bundle` has put into dist/.

The stages run in turn. Each of their jobs is a process with a time limit, so a fault loses little.
The exit status is 1 if a job fails or runs out of time, or if none passes. gpu_check.json has each
job's command and tables, and gpu_check.tar.gz has the logs and the inputs of what failed.
"""

import argparse
import contextlib
import ctypes
import json
import os
import re
import shlex
import signal
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from pathlib import Path

from gpu_stages import BUILD, ROOT, STAGES, Job, Settings

BUNDLE = ROOT / "dist" / "pliant-gpu.tar.gz"
# Each process takes about a gigabyte of the GPU's memory for its context and libraries.
WORKERS = min(len(os.sched_getaffinity(0)), 12)
PASSED, FAILED, NOT_RUN = "passed", "FAILED", "not run"
TABLE = re.compile(r"(?:^\|.*\n)+", re.MULTILINE)


@dataclass
class Outcome:
    job: str
    verdict: str
    # Why it has failed, or has not run.
    reason: str = ""
    seconds: float = 0
    # This repeats the job, in the root of the checkout or of the unpacked bundle.
    command: str = ""
    output: str = field(default="", repr=False)


def last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2][:200]


def judge(job: Job, status: int | None, output: str) -> tuple[str, str]:
    """Gives the verdict and its reason. The status is None if the job was stopped."""
    if status is None:
        return FAILED, "it ran out of time"
    if status == 0 and re.search(job.evidence, output):
        return PASSED, ""
    if status < 0:
        return FAILED, f"{signal.strsignal(-status)}, after: {last_line(output)}"
    if job.excuse and (found := re.search(f".*{job.excuse}.*", output, re.MULTILINE)):
        return NOT_RUN, found[0]
    return FAILED, f"{'' if status else 'it has checked nothing: '}{last_line(output)}"


def run_job(job: Job, deadline: float, log: Path, common: dict[str, str]) -> Outcome:
    if job.obstacle:
        return Outcome(job.name, NOT_RUN, job.obstacle)
    variables, words = common | job.variables, list(map(str, job.command))
    command = shlex.join([*(f"{name}={value}" for name, value in variables.items()), *words])
    start = time.monotonic()
    if start > deadline:
        return Outcome(job.name, FAILED, "the stage had no time left for it", command=command)
    with log.open("w") as file, tempfile.TemporaryDirectory() as cache:
        # Empty caches make each compile a cold one, for Pliant and for the driver.
        caches = {"PLIANT_CACHE_DIR": f"{cache}/pliant", "CUDA_CACHE_PATH": f"{cache}/driver"}
        try:
            process = subprocess.Popen(
                words,
                cwd=ROOT,
                env=os.environ | caches | variables,
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                process_group=0,
            )
        except OSError as error:
            return Outcome(job.name, FAILED, str(error), command=command)
        try:
            status = process.wait(deadline - start)
        except subprocess.TimeoutExpired:
            status = None
        # The processes that it has started must not disturb the next stage.
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        with contextlib.suppress(subprocess.TimeoutExpired):  # A driver that hangs can hold it.
            process.wait(5)
    output = log.read_text(errors="replace")
    seconds = round(time.monotonic() - start, 1)
    return Outcome(job.name, *judge(job, status, output), seconds, command, output)


def run_jobs(jobs: list[Job], deadline: float, settings: Settings) -> list[Outcome]:
    def run(job: Job) -> Outcome:
        log = settings.folder / (re.sub(r"\W+", "_", job.name) + ".log")
        return run_job(job, deadline, log, settings.variables())

    with ThreadPoolExecutor(WORKERS) as pool:
        return list(pool.map(run, jobs))


def verdict_of(outcomes: list[Outcome]) -> str:
    verdicts = {outcome.verdict for outcome in outcomes}
    if FAILED in verdicts:
        return FAILED
    return verdicts.pop() if len(verdicts) == 1 else "incomplete"


def tables_in(output: str) -> list[list[dict[str, str]]]:
    """Reads the Markdown tables that a job has printed."""
    tables = []
    for table in TABLE.findall(output):
        lines = [[x.strip(" `*") for x in line.split("|")[1:-1]] for line in table.splitlines()]
        tables.append([dict(zip(lines[0], cells, strict=False)) for cells in lines[2:]])
    return tables


def record_of(outcome: Outcome) -> dict[str, object]:
    return asdict(outcome) | {"output": outcome.output[-2000:], "tables": tables_in(outcome.output)}


def save(results: dict[str, list[Outcome]], driver: str, folder: Path, out: Path) -> None:
    stages = {
        name: {"verdict": verdict_of(outcomes), "jobs": list(map(record_of, outcomes))}
        for name, outcomes in results.items()
    }
    out.mkdir(parents=True, exist_ok=True)
    (out / "gpu_check.json").write_text(json.dumps({"driver": driver, "stages": stages}, indent=1))
    with tarfile.open(out / "gpu_check.tar.gz", "w:gz", compresslevel=1) as archive:
        archive.add(folder, "gpu_check")


def print_summary(results: dict[str, list[Outcome]]) -> None:
    print("| Stage | Verdict | Jobs passed | Longest job, s |\n| --- | --- | --- | --- |")
    for name, outcomes in results.items():
        passed = sum(outcome.verdict == PASSED for outcome in outcomes)
        longest = max(outcome.seconds for outcome in outcomes)
        print(f"| {name} | {verdict_of(outcomes)} | {passed} of {len(outcomes)} | {longest:.0f} |")
    print()
    for outcomes in results.values():
        for outcome in outcomes:
            if outcome.verdict != PASSED:
                print(f"{outcome.job}: {outcome.verdict}: {outcome.reason}")


def name_the_driver(is_emulated: bool) -> str:
    """Ends the check if there is none."""
    try:
        driver = ctypes.CDLL(
            str(BUILD / "emulator/libcuda.so.1") if is_emulated else "libcuda.so.1"
        )
    except OSError as error:
        advice = "Run `make gpu-emulator`" if is_emulated else "Without a GPU, use --emulated"
        sys.exit(f"No stage can run: {error}. {advice}.")
    return "the emulator" if hasattr(driver, "cuEmulatorTakeCounters") else "NVIDIA's driver"


def check(options: argparse.Namespace, folder: Path) -> bool:
    settings = Settings(options.emulated, options.quick, folder, options.cases)
    driver = name_the_driver(options.emulated)
    patience = options.patience or (10 if options.emulated else 1)
    results: dict[str, list[Outcome]] = {}
    deadline = time.monotonic()
    for name in options.stages or STAGES:
        seconds, jobs_for = STAGES[name]
        # The time that a stage leaves over goes to the next.
        deadline += seconds * patience
        results[name] = run_jobs(jobs_for(settings), deadline, settings)
        print(f"== {name}: {verdict_of(results[name])}", flush=True)
        for outcome in results[name]:
            for table in TABLE.findall(outcome.output):
                print(table, flush=True)
        save(results, driver, folder, options.out)

    print(f"\nOn {driver}, with the results in {options.out}:\n")
    print_summary(results)
    verdicts = {outcome.verdict for outcomes in results.values() for outcome in outcomes}
    return PASSED in verdicts and FAILED not in verdicts


def is_built_for_this_python(root: Path) -> bool:
    return (
        root / "build/python/pliant" / f"_native{sysconfig.get_config_var('EXT_SUFFIX')}"
    ).exists()


def check_with_bundle(bundle: Path, out: Path, folder: Path) -> bool:
    if not bundle.exists():
        sys.exit(f"There is no {bundle}: run `make gpu-bundle`.")
    subprocess.run(["tar", "-xzf", bundle, "-C", folder, "--strip-components=1"], check=True)
    if not is_built_for_this_python(folder):
        sys.exit(f"{bundle} was not made for Python {sysconfig.get_python_version()}.")
    # Of an option that is given twice, the last counts.
    arguments = [*sys.argv[1:], "--bundle=", f"--out={out}"]
    done = subprocess.run([sys.executable, folder / "tools/gpu_check.py", *arguments], check=False)
    return done.returncode == 0


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("stages", nargs="*", help=f"any of {', '.join(STAGES)}; by default all")
    parser.add_argument("--emulated", action="store_true", help="run small, on the emulator")
    parser.add_argument("--quick", action="store_true", help="run only a sample of each stage")
    parser.add_argument("--patience", type=float, help="a factor on the time limits")
    parser.add_argument("--bundle", help="use this archive, even if there is a build")
    parser.add_argument(
        "--cases",
        type=lambda text: Path(text).resolve(),
        default=ROOT / "cases",
        help="a folder with files of StableHLO's test cases",
    )
    parser.add_argument(
        "--out",
        type=lambda text: Path(text).resolve(),
        default=os.environ.get("OUT", str(BUILD / "gpu_check")),
        help="the folder for the results; by default $OUT, or else build/gpu_check",
    )
    options = parser.parse_intermixed_args()
    if unknown := set(options.stages) - set(STAGES):
        parser.error(f"there is no stage {unknown.pop()}; the stages are {', '.join(STAGES)}")

    with tempfile.TemporaryDirectory() as folder:
        if options.bundle or not is_built_for_this_python(ROOT):
            has_passed = check_with_bundle(
                Path(options.bundle or BUNDLE), options.out, Path(folder)
            )
        else:
            has_passed = check(options, Path(folder))
    sys.exit(0 if has_passed else 1)


if __name__ == "__main__":
    main()
