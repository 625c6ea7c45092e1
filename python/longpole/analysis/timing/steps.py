"""A quantity that steps up and down over time, such as the slots that there were."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from longpole.model.records import Interval

Floats = NDArray[np.float64]


class Steps:
    """`levels[i]` holds from `times[i]` to `times[i + 1]`. Outside those times it is zero."""

    def __init__(self, times: Floats, levels: Floats) -> None:
        self.times, self.levels = times, levels
        self._areas = np.concatenate([[0], np.cumsum(np.diff(times) * levels[:-1])])

    @classmethod
    def stacked(cls, starts: ArrayLike, ends: ArrayLike, heights: ArrayLike = 1) -> Steps:
        """The sum of blocks, each of one height from its start to its end."""
        rises = np.broadcast_to(np.asarray(heights, float), np.shape(starts))
        times, at = np.unique(np.concatenate([[0.0], starts, ends]), return_inverse=True)
        changes = np.bincount(at, np.concatenate([[0], rises, -rises]))
        return cls(times, np.cumsum(changes, dtype=np.float64).round(6))

    @classmethod
    def covering(cls, intervals: Sequence[Interval]) -> Steps:
        return cls.stacked(*np.array(intervals, float).reshape(-1, 2).T)

    def capped(self, most: float) -> Steps:
        return Steps(self.times, np.minimum(self.levels, most))

    def __mul__(self, other: Steps) -> Steps:
        times = np.union1d(self.times, other.times)
        return Steps(times, self.at(times) * other.at(times))

    def at(self, times: ArrayLike) -> Floats:
        return self.levels[np.searchsorted(self.times, np.asarray(times), "right") - 1]

    def area_until(self, times: ArrayLike) -> Floats:
        return np.asarray(np.interp(np.asarray(times, float), self.times, self._areas))

    def area(self, starts: ArrayLike, ends: ArrayLike) -> Floats:
        return self.area_until(ends) - self.area_until(starts)

    def average(self, starts: ArrayLike, ends: ArrayLike) -> Floats:
        """Over an instant, the level at that instant."""
        lengths = np.asarray(ends) - np.asarray(starts)
        means = self.area(starts, ends) / np.maximum(lengths, 1)
        return np.where(lengths > 0, means, self.at(starts))

    def highest(self, starts: ArrayLike, ends: ArrayLike) -> Floats:
        """For each interval, the highest level in it."""
        first = np.searchsorted(self.times, np.asarray(starts), "right") - 1
        last = np.maximum(np.searchsorted(self.times, np.asarray(ends), "left"), first + 1)
        bounds = np.column_stack([first, last]).ravel()
        return np.maximum.reduceat(np.append(self.levels, 0), bounds)[::2]

    def time_below(self, start: float, end: float) -> tuple[Floats, Floats]:
        """The interval's levels, lowest first, and how long it was below each."""
        inside = self.times[slice(*self.times.searchsorted([start, end]))]
        edges = np.concatenate([[start], inside, [end]])
        levels, at = np.unique(self.at(edges[:-1]), return_inverse=True)
        spent = np.bincount(at, np.diff(edges))
        return levels, spent.cumsum() - spent
