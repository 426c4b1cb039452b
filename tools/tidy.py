"""Runs clang-tidy on the C++ that changed. A header is checked through a file that includes it.

Changes count from --base; or else from where this branch left its upstream; or else, in a checkout
that is level with its upstream, from a day before the last commit. With no such commit, or after a
change to .clang-tidy, all files are checked. A file that passed is checked again only once the
build has compiled it again.

Most of clang-tidy's time on one file goes into the headers, which its neighbours include too. So
sources with the same flags are joined into one text and checked at once. That leaves out three
checks and can hide an unused using-declaration, so --all checks each file alone.
"""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"
DAY_SECONDS = 24 * 60 * 60
MOST_JOINED = 20
# Joined sources repeat their includes, and the two checks of style take a sixth of the time.
LEFT_OUT = "-readability-duplicate-include,-modernize-use-using,-modernize-deprecated-headers"
# Namespaces are not indented, so this finds the names that a file defines outside any class.
DEFINITION = re.compile(
    r"^(?!namespace|using namespace|template|TEST)\w[^(){}=;\n]*?(?<!::)\b(\w+) ?(?:[({=;[]|: )",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Source:
    path: Path
    flags: tuple[str, ...]
    compiled: Path

    @property
    def stamp(self) -> Path:
        return self.compiled.with_suffix(".tidy")

    def has_passed(self) -> bool:
        inputs = (self.path, self.compiled, ROOT / ".clang-tidy")
        changed = max(file.stat().st_mtime for file in inputs)
        return self.stamp.exists() and self.stamp.stat().st_mtime > changed


def output(*command: str, check: bool = True) -> str:
    return subprocess.run(
        command, cwd=ROOT, capture_output=True, text=True, check=check
    ).stdout.strip()


def default_base() -> str:
    head = output("git", "rev-parse", "--verify", "--quiet", "HEAD", check=False)
    if not head:
        return ""
    fork = output("git", "merge-base", "HEAD", "@{upstream}", check=False)
    if fork and fork != head:
        return fork
    last_commit = int(output("git", "log", "-1", "--format=%ct"))
    return output("git", "rev-list", "-1", f"--min-age={last_commit - DAY_SECONDS}", "HEAD")


def sources_of(build: Path) -> dict[Path, Source]:
    sources: dict[Path, Source] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        path, words = Path(entry["file"]), shlex.split(entry["command"])
        if {ROOT / "src", ROOT / "tests"} & set(path.parents):
            end = words.index("-o")
            sources.setdefault(path, Source(path, tuple(words[1:end]), build / words[end + 1]))
    return sources | cuda_sources_of(build)


def cuda_sources_of(build: Path) -> dict[Path, Source]:
    """cmake/Ptx.cmake compiles these by custom commands, which compile_commands.json lacks."""
    commands = output("ninja", "-C", str(build), "-t", "commands")
    found = re.findall(r" (-x cuda .*?) -MD .*? (\S+\.cu) -o (\S+)", commands)
    return {
        Path(path): Source(Path(path), tuple(shlex.split(flags)), Path(compiled))
        for flags, path, compiled in found
    }


def includers(sources: set[Path]) -> dict[Path, set[Path]]:
    """For each file, the sources whose compile read it."""
    readers: dict[Path, set[Path]] = {}
    for record in output("ninja", "-C", str(BUILD), "-t", "deps").split("\n\n"):
        files = [BUILD / line.strip() for line in record.splitlines()[1:]]
        for source in sources.intersection(files):
            for file in files:
                readers.setdefault(file, set()).add(source)
    return readers


def changed_sources(base: str, sources: set[Path]) -> set[Path]:
    names = output("git", "diff", "--name-only", base).splitlines()
    names += output("git", "ls-files", "--others", "--exclude-standard").splitlines()
    if ".clang-tidy" in names:
        return sources
    changed = {ROOT / name for name in names}
    chosen = changed & sources
    if any(path.suffix == ".cuh" for path in changed):  # Ninja lists no custom command's headers.
        chosen |= {source for source in sources if source.suffix == ".cu"}
    readers = includers(sources)
    for header in sorted(changed & readers.keys()):
        if not readers[header] & chosen:
            own = header.with_suffix(".cpp")
            chosen.add(own if own in readers[header] else min(readers[header]))
    return chosen


def batches_of(sources: list[Source]) -> list[list[Source]]:
    """Groups sources that have the same flags and define no name twice, the largest group first."""
    groups: list[tuple[list[Source], set[str]]] = []
    for source in sources:
        names = set(DEFINITION.findall(source.path.read_text()))
        for batch, taken in groups:
            if batch[0].flags == source.flags and len(batch) < MOST_JOINED and not names & taken:
                batch.append(source)
                taken |= names
                break
        else:
            groups.append(([source], names))
    return sorted((batch for batch, _ in groups), key=len, reverse=True)


def clang_tidy(path: Path, flags: tuple[str, ...], *options: str) -> str:
    """Gives the findings, which are empty if the file passes."""
    command = ["clang-tidy-22", "--quiet", f"--config-file={ROOT}/.clang-tidy", *options, str(path)]
    done = subprocess.run([*command, "--", *flags], capture_output=True, text=True, check=False)
    return "" if done.returncode == 0 else f"{done.stdout}{done.stderr}{path} has findings\n"


def suspects_in(batch: list[Source]) -> set[Source]:
    """Checks the sources as one text, and gives those that may have findings of their own."""
    texts = [source.path.read_text() for source in batch]
    owners = [source for source, text in zip(batch, texts, strict=True) for _ in text.split("\n")]
    with tempfile.NamedTemporaryFile("w", suffix=".cpp") as joined:
        print(*texts, sep="\n", end="", file=joined, flush=True)
        options = f"--checks={LEFT_OUT}", "--extra-arg=-ferror-limit=0"
        findings = clang_tidy(Path(joined.name), batch[0].flags, *options)
    lines = re.findall(rf"^{re.escape(joined.name)}:(\d+):\d+: error", findings, re.MULTILINE)
    return {owners[int(line) - 1] for line in lines} or set(batch if findings else [])


def count_failures(batch: list[Source]) -> int:
    """Only a source that fails alone counts, since joining can itself make a name ambiguous."""
    if len(batch) == 1:
        if findings := clang_tidy(batch[0].path, batch[0].flags):
            print(findings, end="", flush=True)
            return 1
    elif batch and (suspects := suspects_in(batch)):
        rest = [source for source in batch if source not in suspects]
        return count_failures(rest) + sum(count_failures([source]) for source in suspects)
    for source in batch:
        source.stamp.touch()
    return 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--all", action="store_true", help="check every file, each alone")
    parser.add_argument("--base", help="the commit to compare with")
    parser.add_argument("--build", type=Path, help="check every file of another build folder")
    options = parser.parse_args()

    sources = sources_of(options.build or BUILD)
    paths = set(sources)
    if options.all:
        batches = [[sources[path]] for path in sorted(paths)]
    else:
        if not options.build and (base := options.base or default_base()):
            paths = changed_sources(base, paths)
        batches = batches_of([sources[p] for p in sorted(paths) if not sources[p].has_passed()])
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        failures = sum(pool.map(count_failures, batches))
    print(f"clang-tidy: {len(paths)} files, {failures} with findings")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
