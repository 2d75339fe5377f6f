"""Precision and recall along a class's detections, and VOC's two averages of them."""

from typing import NamedTuple

import numpy as np


class Ranking(NamedTuple):
    """One class's detections by falling score, without those of difficult objects."""

    scores: np.ndarray
    hits: np.ndarray  # hits so far
    positives: int  # objects to find

    @property
    def precision(self) -> np.ndarray:
        return self.hits / np.arange(1, len(self.hits) + 1)

    @property
    def recall(self) -> np.ndarray:
        return self.hits / self.positives


def eleven_point_ap(ranking: Ranking) -> float:
    # In integers, because a level of 0.1 × 3 misses a recall of exactly 3/10.
    reached = np.searchsorted(10 * ranking.hits, np.arange(11) * ranking.positives)
    return float(np.append(_envelope(ranking), 0)[reached].mean())


def all_point_ap(ranking: Ranking) -> float:
    return float(np.sum(_envelope(ranking) * np.diff(ranking.recall, prepend=0)))


def _envelope(ranking: Ranking) -> np.ndarray:
    """The best precision at each recall or beyond."""
    return np.maximum.accumulate(ranking.precision[::-1])[::-1]
