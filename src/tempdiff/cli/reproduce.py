"""tempdiff reproduce"""

from pathlib import Path

import click

from .. import experiments
from . import console


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(experiments.NAMES))
@click.option(
    "-o",
    "--output",
    type=click.Path(file_okay=False, writable=True, path_type=Path),
    default="tempdiff-experiments",
    show_default=True,
    help="The folder to write to.",
)
@click.option(
    "--seeds",
    type=click.IntRange(min=1),
    default=experiments.SEEDS,
    show_default=True,
    help="How many times to repeat each experiment.",
)
@click.option(
    "--scale",
    type=click.FloatRange(0.02, 100),
    default=1.0,
    show_default=True,
    help="Multiply the amount of data by this.",
)
def reproduce(names: tuple[str, ...], output: Path, seeds: int, scale: float) -> None:
    """Run the experiments, or those named. Write a figure for each, and a table of the numbers."""
    from ..experiments.figures import draw, save_table
    from ..report.plots import save_png

    output.mkdir(parents=True, exist_ok=True)
    results = {}
    for name in dict.fromkeys(names or experiments.NAMES):
        with console.progress(f"Running {name}"):
            results[name] = experiments.run(name, seeds, scale)
            save_png(draw(results[name]), output / f"{name}.png")
        click.echo(f"{output / name}.png: {results[name].title}")
    save_table(results, output / "results.csv")
    click.echo(f"{output / 'results.csv'}: The numbers in these figures")
