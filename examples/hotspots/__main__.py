"""python -m examples.hotspots [CASE...]"""

import os
import sys
from pathlib import Path

import click
from pyspark.sql import SparkSession

import longpole

from .case import SCALE, all_cases


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(all_cases())), metavar="[CASE]...")
@click.option("--history", type=Path, help="Where the runs go.")
@click.option("--master", default="local[2]")
@click.option("--rounds", default=1, help="How many times to run each half of a case.")
@click.option("--scale", default=1, help="How many times the usual rows each case gets.")
@click.option("--quiet", is_flag=True, help="Record the runs, and print no reports.")
def main(names, history, master, rounds, scale, quiet):
    """Run each CASE with its costly part and without. With none, list the cases."""
    cases = all_cases()
    if not names:
        for case in cases.values():
            click.echo(f"{case.name:34}{case.job.__doc__}")
        return
    os.environ["PYSPARK_PYTHON"] = sys.executable
    os.environ["PYTHONPATH"] = str(Path(__file__).resolve().parents[2])
    spark = (
        SparkSession.builder.master(master)
        .appName("hotspots")
        .config("spark.log.level", "ERROR")
        .config("spark.ui.enabled", "false")
        .config("spark.ui.showConsoleProgress", "false")
        .config("spark.sql.shuffle.partitions", "4")
        .config(SCALE, scale)
        .config(map=longpole.config(history=history))
        .getOrCreate()
    )
    for case in map(cases.get, names):
        case.job(spark, False)  # Writes its input, and warms up what both runs share.
        for _ in range(rounds):
            with longpole.run(case.name, note="planted") as planted:
                case.job(spark, True)
            with longpole.run(case.name, note="removed"):
                case.job(spark, False)
        click.echo(case.name if quiet else planted.report())
    spark.stop()


main()
