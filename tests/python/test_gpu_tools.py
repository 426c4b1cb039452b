"""The checks of the GPU find what is wrong, and count nothing as passed that has not run."""

import json
import subprocess
import sys
import time

import jax.numpy as jnp
import numpy as np
import pytest
from helpers import ROOT

with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(ROOT / "benchmarks")
    patch.syspath_prepend(ROOT / "tools")
    import gpu_check
    from accelerator import assembler, bits, counts, sectors
    from gpu_stages import Job

HEADER = ".version 7.8\n.target sm_80\n.address_size 64\n"
# Line 12 loads a start that all threads share, 16 an index for each, and 20 what that points to.
GATHER = f"""{HEADER}.visible .entry gather(.param .u64 array)
{{
  .reg .b32 %r<4>;
  .reg .b64 %rd<4>;
  .reg .pred %p1;
  ld.param.u64 %rd0, [array];
  mov.u32 %r0, %tid.x;
  mad.wide.u32 %rd3, %r0, 4, %rd0;
  ld.global.u32 %r1, [%rd0];
  add.u32 %r1, %r1, %r0;
  mad.wide.u32 %rd1, %r1, 4, %rd0;
  setp.gt.u32 %p1, %r0, 3;
  @%p1 ld.global.v2.u32 {{%r2, %r3}}, [%rd1];
  mad.wide.u32 %rd2, %r3, 4, %rd0;
  st.global.u32 [%rd3], %r2;
  bar.sync 0;
  ld.global.u32 %r2, [%rd2+4];
  ret;
}}"""


def outcome_of(script, folder, seconds=60, **fields):
    job = Job("job", [sys.executable, "-S", "-c", script], **fields)
    return gpu_check.run_job(job, time.monotonic() + seconds, folder / "log", {})


@pytest.mark.parametrize(
    ("script", "fields", "verdict", "reason"),
    [
        ("print('3 passed')", {"evidence": "passed"}, "passed", ""),
        ("print('3 skipped')", {"evidence": "passed"}, "FAILED", "checked nothing"),
        ("print('3 skipped')", {"evidence": "passed", "excuse": "^3 s"}, "not run", "3 skipped"),
        ("", {"obstacle": "no GPU"}, "not run", "no GPU"),
        ("raise SystemExit('there is no library')", {"excuse": "no lib"}, "not run", "no library"),
        ("raise SystemExit('it is wrong')", {"excuse": "no lib"}, "FAILED", "it is wrong"),
        ("import os; os.kill(os.getpid(), 9)", {}, "FAILED", "Killed"),
    ],
)
def test_the_verdict_on_a_job(script, fields, verdict, reason, tmp_path):
    outcome = outcome_of(script, tmp_path, **fields)
    assert outcome.verdict == verdict
    assert reason in outcome.reason


@pytest.mark.parametrize("seconds", [0.2, -1])
def test_a_job_fails_when_its_time_is_up(seconds, tmp_path):
    outcome = outcome_of("import time; time.sleep(100)", tmp_path, seconds)
    assert (outcome.verdict, "time" in outcome.reason) == ("FAILED", True)
    assert outcome.seconds < 50


def test_a_stage_passes_only_if_all_its_jobs_do():
    def verdict(*verdicts):
        return gpu_check.verdict_of([gpu_check.Outcome("job", each) for each in verdicts])

    assert verdict("passed", "passed") == "passed"
    assert verdict("passed", "not run") == "incomplete"
    assert verdict("passed", "not run", "FAILED") == "FAILED"


def test_a_check_in_which_nothing_could_run_fails_and_saves_why(tmp_path):
    python, script = ROOT / ".venv" / "bin" / "python", ROOT / "tools" / "gpu_check.py"
    command = [python, script, "--emulated", "large", "--out", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (1, "")
    report = json.loads((tmp_path / "gpu_check.json").read_text())
    assert (report["driver"], report["stages"]["large"]["verdict"]) == ("the emulator", "not run")


@pytest.mark.parametrize("dtype", [jnp.bfloat16, np.float32, np.float64, np.complex64])
def test_bits_must_be_equal_only_where_they_are_defined(dtype):
    want = np.array([1, 0, np.nan, np.inf, 3], dtype)
    close = np.array([1 + jnp.finfo(dtype).eps, -0.0, -np.nan, np.inf, 3], dtype)
    wrong = np.array([1.1, 0, 0, np.nan, 3], dtype)
    assert bits.differing(close, want, is_defined=True).tolist() == [0, 1]
    assert bits.differing(close, want, is_defined=False).tolist() == []
    assert bits.differing(wrong, want, is_defined=False).tolist() == [0, 2, 3]


def test_an_access_is_contiguous_unless_it_has_gaps_or_follows_an_index(tmp_path):
    (tmp_path / "gather.ptx").write_text(GATHER)
    used_bytes = {12: 4, 16: 320, 18: 320, 20: 320}
    accesses = [
        {"line": line, "touched": 80, "needed": 10, "sectors": 10, "bytes": count}
        for line, count in used_bytes.items()
    ]
    found = sectors.accesses_of({"module": "gather.ptx", "accesses": accesses}, tmp_path)
    assert [access.is_contiguous for access in found] == [False, True, True, False]
    assert sectors.contiguous_total(found) == sectors.Sectors(160, 20)


def test_a_wait_a_wasted_sector_a_spill_and_a_refusal_each_miss_a_goal(tmp_path):
    def missed(waits=0, touched=12, ptx=GATHER):
        (module := tmp_path / "module.ptx").write_text(ptx)
        launch = {}, [sectors.Access(True, sectors.Sectors(touched, 10))]
        calls = [counts.Call({}, waits, [launch])]
        goals = counts.goals_of("f", calls, assembler.assemble([module]))
        return " ".join(goal for goal, is_met in goals.items() if not is_met)

    # All 100 words are loaded before the first is stored, and there are 32 registers.
    loads = "".join(f"ld.volatile.global.u32 %r{i}, [%rd+{4 * i}];" for i in range(100))
    stores = "".join(f"st.volatile.global.u32 [%rd], %r{i};" for i in range(100))
    spilling = f"""{HEADER}.visible .entry spill(.param .u64 array) .maxnreg 32 {{
      .reg .b32 %r<100>; .reg .b64 %rd; ld.param.u64 %rd, [array]; {loads} {stores} ret; }}"""
    assert missed() == ""
    assert "never wait" in missed(waits=1)
    assert "1.2 times" in missed(touched=13)
    assert "for sm_90 should not spill" in missed(ptx=spilling)
    assert "should accept" in missed(ptx=GATHER.replace("add.u32 %r1", "add.u64 %r1"))
