"""Rivals take turns within one run, so that a busy machine slows them all alike."""

import gc
import time
from collections.abc import Callable, Mapping
from statistics import median, quantiles


class Rounds:
    """Calls each rival once a round, in rotating order. A rival returns the seconds it took."""

    def __init__(self, rivals: Mapping[str, Callable[[], float]], rounds: int) -> None:
        self.seconds: dict[str, list[float]] = {name: [] for name in rivals}
        names = list(rivals)
        for name in names:
            rivals[name]()  # Warm up.
        for turn in range(rounds):
            shift = turn % len(names)
            for name in names[shift:] + names[:shift]:
                self.seconds[name].append(rivals[name]())

    def median(self, name: str) -> float:
        return median(self.seconds[name])

    def ratios(self, name: str, base: str) -> list[float]:
        return [a / b for a, b in zip(self.seconds[name], self.seconds[base], strict=True)]

    def report(self, label: str, name: str, base: str) -> None:
        low, middle, high = quantiles(self.ratios(name, base), n=4)
        times = f"{duration(self.median(name))} against {duration(self.median(base))}"
        detail = f"quartiles {low:.2f} to {high:.2f}; {times}"
        report(f"{label}: {name} / {base}", middle, detail)


def report(label: str, value: float, detail: str = "") -> None:
    print(f"{label:<72}{value:>9.3f}  {detail}", flush=True)


def duration(seconds: float) -> str:
    for unit, scale in (("s", 1), ("ms", 1e3), ("µs", 1e6)):
        if seconds * scale >= 1:
            return f"{seconds * scale:.3g} {unit}"
    return f"{seconds * 1e9:.0f} ns"


def timed(action: Callable[[], object]) -> float:
    gc.collect()
    began = time.perf_counter()
    result = action()  # noqa: F841 - Freeing it is not part of the measurement.
    return time.perf_counter() - began
