"""What the benchmarks share."""

import math
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path

import joblib

TABLE_S1_BETA = (0.5, 0.5, -0.5, -0.5, -0.5)
SIZES = "small", "usual", "large"


def timed(function, *arguments, **options):
    began = time.perf_counter()
    result = function(*arguments, **options)
    return result, time.perf_counter() - began


def median_seconds(function, runs=5):
    """After a first call that is not counted."""
    function()
    return statistics.median(timed(function)[1] for _ in range(runs))


def run_parts(**parts):
    """Those that the command line names, or all of them."""
    for name in sys.argv[1:] or parts:
        parts[name]()


def chosen(name, names):
    """Whether a word of the command line picks this name. If none picks any, all are chosen."""
    words = [word for word in sys.argv[1:] if any(word in each for each in names)]
    return not words or any(word in name for word in words)


def figure(x):
    """Two digits, or every whole one."""
    return (
        ""
        if math.isnan(x)
        else f"{x:,.0f}"
        if x >= 9.95
        else f"{x:.1f}"
        if x >= 0.995
        else f"{x:.2f}"
    )


def command_seconds(arguments, environment=None):
    run = [sys.executable, "-m", "latentia", *map(str, arguments)]
    done, seconds = timed(subprocess.run, run, env=environment, capture_output=True)
    assert done.returncode in (0, 3), done.stderr
    return seconds


def in_parallel(function, seeds):
    return joblib.Parallel(-1)(map(joblib.delayed(function), seeds))


def peak_megabytes():
    """This process's own. `getrusage` would count that of the process that started it."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def measured(function, *arguments, **options):
    """The result, the seconds, and the process's peak megabytes meanwhile."""
    Path("/proc/self/clear_refs").write_text("5")
    return *timed(function, *arguments, **options), peak_megabytes()


def smallest_ess(idata, names=None):
    import arviz as az

    return min(float(ess.min()) for ess in az.ess(idata, var_names=names).data_vars.values())


def print_row(*cells):
    """One row of a Markdown table."""
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_table(table):
    print_row(", ".join(map(str, table.index.names)), *table)
    for label, row in table.iterrows():
        print_row(", ".join(map(str, label)) if isinstance(label, tuple) else label, *row)


def print_failures(result):
    flagged = (~result.runs["ok"]).sum()
    print(
        f"{flagged:,} of {len(result.runs):,} fits failed or missed a check",
        *result.remarks,
        sep="\n",
    )
