"""latentia demo, whose tables also serve every command's example."""

import argparse
import shlex
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import latentia as lt
from latentia.cli import fitting
from latentia.cli.output import say
from latentia.data.errors import InputError
from latentia.data.files import write_whole


@dataclass(frozen=True)
class Demo:
    file: str
    story: str
    simulate: Callable[[], Any]
    names: dict[str, str]
    """What the simulator's columns are called in the file."""
    options: str

    def write(self, folder: Path) -> Path:
        data = self.simulate().data.drop(columns="infected", errors="ignore")
        text = data.rename(columns=self.names).round(2).to_csv(index=False, lineterminator="\n")
        if (table := folder / self.file).exists() and table.read_text(errors="replace") != text:
            raise InputError(f"{table} has been changed, and is left alone. Give another --output.")
        folder.mkdir(parents=True, exist_ok=True)
        write_whole(table, text)
        return table


DEMOS = {
    "pooled": Demo(
        "screening.csv",
        "10,000 people in pools of five. The true effects are new_partner 0.6, symptoms 0.3 and "
        "condom_use -0.4.",
        lambda: lt.PooledRegression.simulate(10_000, beta=(0.6, 0.3, -0.4), seed=1),
        {"z1": "new_partner", "z2": "symptoms", "z3": "condom_use"},
        '--formula "result ~ new_partner + symptoms + condom_use" --pool pool --retest retest '
        "--time age --sensitivity 0.95 --specificity 198/200",
    ),
    "link": Demo(
        "bioassay.csv",
        "3,000 insects, whose deaths follow a cloglog curve and not a logit.",
        lambda: lt.LinkRegression.simulate(3000, true_link="cloglog", beta=(1, -0.5), seed=1),
        {"y": "died", "x1": "log_dose", "x2": "log_weight"},
        '--formula "died ~ log_dose + log_weight"',
    ),
    "sensitivity": Demo(
        "cohort.csv",
        "3,000 patients, whose treatment helps but was not randomised.",
        lambda: lt.SensitivityBounds.simulate(3000, outcome="binary", covariates=3, seed=1),
        {"y": "survived", "t": "treated", "x1": "severity", "x2": "frailty", "x3": "income"},
        '--formula "survived ~ severity + frailty + income" --treatment treated',
    ),
    "added-value": Demo(
        "patients.csv",
        "3,000 patients, with a marker that truly adds to the usual predictors.",
        lambda: lt.AddedValue.simulate(3000, seed=1),
        {"y": "died", "x1": "severity", "x2": "frailty"},
        '--formula "died ~ severity + frailty" --extra marker',
    ),
    "robust-mean": Demo(
        "sensors.csv",
        "500 heavy-tailed readings of 20 sensors, with 1% of the rows wrong.",
        lambda: lt.RobustMean.simulate(500, d=20, outliers=0.01, seed=1),
        {f"x{j}": f"sensor{j}" for j in range(1, 21)},
        "--contamination 0.01 --test 0",
    ),
    "blocks": Demo(
        "fields.csv",
        "100 fields on a 20 by 30 grid, in two groups that differ in two patches.",
        lambda: lt.BlockClustering.simulate(
            100, shape=(20, 30), blocks=2, side_range=(4, 6), gap=4, seed=1
        ),
        {},
        "--shape 20,30",
    ),
    "ranks": Demo(
        "rankings.csv",
        "two rankings of 100 items, whose scores have a correlation of 0.7.",
        lambda: lt.RankCorrelation.simulate(100, seed=1),
        {"a": "old", "b": "new"},
        "--a old --b new",
    ),
}


def example(name: str) -> str:
    """For the help of a method's command."""
    demo = DEMOS[name]
    command = f"latentia {name} {demo.file} {demo.options} --report report.html"
    # Lines break only before an option.
    lines = textwrap.wrap(
        command.replace(" ", "\0").replace("\0--", " --"), 76, break_on_hyphens=False
    )
    wrapped = " \\\n      ".join(lines).replace("\0", " ")
    return f"latentia demo {name} --output .    # writes {demo.file}\n  {wrapped}"


def add_commands(commands: Any) -> None:
    summary = "write a simulated table, analyse it, and write a report"
    parser = fitting.add_command(commands, "demo", summary, "latentia demo link --output demo", run)
    parser.add_argument("name", nargs="?", choices=DEMOS, default="pooled", help="default: pooled")
    parser.add_argument("--output", "-o", default="latentia-demo", metavar="FOLDER")
    parser.add_argument("--classical", action="store_true", help="fit the frequentist twin alone")


def run(arguments: argparse.Namespace) -> int:
    from latentia.cli.main import main

    demo, folder = DEMOS[arguments.name], Path(arguments.output)
    command = [arguments.name, str(table := demo.write(folder)), *shlex.split(demo.options)]
    command += ["--classical"] * arguments.classical
    command += ["--seed", "1", "--report", str(folder / "report.html")]
    say(f"Simulated: {demo.story}\n{table} is a template for your own table.")
    say("The first run compiles, which can take a quarter of a minute; later runs take seconds.\n")
    say(f"$ latentia {shlex.join(command)}\n")
    return main(command)
