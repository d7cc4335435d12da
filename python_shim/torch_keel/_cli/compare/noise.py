"""Tells a difference in time from noise, by Welch's t-test on the logarithms of the times."""

import bisect
import math
from itertools import accumulate
from statistics import fmean, variance
from typing import Literal, TypedDict

CONFIDENCE = 0.95
MIN_RUNS = 3  # Two runs say next to nothing about their own spread.
_INTEGRATION_STEPS = 20_000


class Speedup(TypedDict):
    ratio: float
    interval: tuple[float, float] | None
    verdict: Literal["faster", "slower", "within noise", "too few runs"]


def t_critical(degrees_of_freedom: float) -> float:
    """The t within which ±t holds `CONFIDENCE` of Student's distribution. SciPy may be absent."""
    # With t = sqrt(df) tan(angle), the density is proportional to cos(angle) ** (df - 1).
    step = math.pi / 2 / _INTEGRATION_STEPS
    angles = [(i + 0.5) * step for i in range(_INTEGRATION_STEPS)]
    areas = list(accumulate(math.cos(angle) ** (degrees_of_freedom - 1) for angle in angles))
    angle = angles[bisect.bisect(areas, CONFIDENCE * areas[-1])]
    return math.sqrt(degrees_of_freedom) * math.tan(angle)


def speedup(stock: list[float], keel: list[float]) -> Speedup:
    """The ratio of the geometric means of the times, with its confidence interval."""
    samples = [[math.log(seconds) for seconds in side] for side in (stock, keel)]
    ratio = math.exp(fmean(samples[0]) - fmean(samples[1]))
    if min(map(len, samples)) < MIN_RUNS:
        return {"ratio": ratio, "interval": None, "verdict": "too few runs"}
    errors = [(variance(sample) / len(sample), len(sample) - 1) for sample in samples]
    squared_error = sum(error for error, _ in errors)
    margin = 1.0
    if squared_error:
        freedom = squared_error**2 / sum(error**2 / count for error, count in errors)
        margin = math.exp(t_critical(freedom) * math.sqrt(squared_error))
    low, high = ratio / margin, ratio * margin
    return {
        "ratio": ratio,
        "interval": (low, high),
        "verdict": "faster" if low > 1 else "slower" if high < 1 else "within noise",
    }
