"""Readings freed of their operating regime."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Floats
from ...errors import LogError
from .filter import Block, Part
from .mixtures import mixed


@dataclass(frozen=True, eq=False)
class Regimes(Part):
    """Each column less what is usual at the row's settings, in units of its spread there.

    The settings are the readings' coordinates along the `axes`, and they follow as further columns.
    What is usual is a plane about the nearest of the `centers`. With no axes, the columns are only
    standardised.
    """

    columns: tuple[int, ...]
    axes: Floats  # (columns, settings)
    centers: Floats  # (regimes, settings)
    planes: Floats  # (regimes, 1 + settings, columns)
    spreads: Floats  # (regimes, columns)

    def __post_init__(self) -> None:
        (count, settings), width = self.centers.shape, len(self.columns)
        shapes = [each.shape for each in (self.axes, self.planes, self.spreads)]
        if shapes != [(width, settings), (count, 1 + settings, width), (count, width)]:
            raise LogError(f"regimes of {width} columns cannot have the shapes {shapes}")

    @property
    def outputs(self) -> list[tuple[int, str]]:
        leading = np.abs(self.axes * np.ptp(self.planes[:, 0], axis=0)[:, None]).argmax(axis=0)
        settings = [(self.columns[k], f"setting {j + 1}") for j, k in enumerate(leading)]
        return [(k, "freed") for k in self.columns] + settings

    def fill(self, block: Block, carried: Floats, added: Floats) -> None:
        readings = block.table.take(self.columns, axis=1)
        settings = added[:, len(self.columns) :] = mixed(readings, self.axes)
        nearest = np.argmin(np.sum(self.centers**2, 1) - 2 * settings @ self.centers.T, axis=1)
        for regime, (center, plane) in enumerate(zip(self.centers, self.planes, strict=True)):
            rows = slice(None) if len(self.centers) == 1 else nearest == regime
            usual = plane[0] + mixed(settings[rows] - center, plane[1:])
            added[rows, : len(self.columns)] = (readings[rows] - usual) / self.spreads[regime]
