"""tempdiff demo"""

import click

from . import console, options

HORIZON, DURATION, PERIOD = 2.0, 10_000.0, 0.02


@click.command()
@click.option("--plot", default="tempdiff-demo.png", show_default=True, help="Where the plot goes.")
@click.option("--seed", type=click.IntRange(min=0), default=0, help="For the simulation.")
def demo(plot: str, seed: int) -> None:
    """Learn from a simulated log with CT-LSPE and CT-TD, and compare with the exact V."""
    options.check_target(plot, [])
    with console.progress("Simulating and learning (a first run also compiles)"):
        import numpy as np

        from ..api.learners import CTLSPE, CTTD
        from ..bases import Polynomial
        from ..report.plots import comparison, save_png
        from ..systems import OrnsteinUhlenbeck

        system = OrnsteinUhlenbeck()
        log = system.simulate(DURATION, PERIOD, seed=seed)
        grid = np.linspace(-3, 3, 121)
        exact = system.value(grid[:, None], 1 / HORIZON)
        learned = {
            learner.method: learner(Polynomial(2), horizon=HORIZON).fit(log).value(grid)
            for learner in (CTLSPE, CTTD)
        }
        save_png(comparison(grid, exact, learned), plot)
    click.echo(
        f"A noisy state x is pulled back towards 0 and costs x^2 per unit of time.\n"
        f"V is the cost to come over a horizon of {HORIZON:g}, learned from {len(log):,} rows.\n"
    )
    table = np.column_stack([grid, exact, *learned.values()])[20:101:10]
    console.print_table(["x", "exact V", *learned], [[f"{n:.3f}" for n in row] for row in table])
    click.echo(f"\nThe plot is in {plot}. For your own log, see: tempdiff fit --help")
