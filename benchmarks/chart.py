from pathlib import Path
from statistics import median

from matplotlib import rc_context
from matplotlib.figure import Figure

from .measure import Rounds


def draw_chart(rounds: Rounds, base: str, path: Path) -> None:
    ratios = {name: median(rounds.ratios(name, base)) for name in rounds.seconds}
    names = sorted(ratios, key=ratios.__getitem__, reverse=True)
    figure = Figure(figsize=(7.5, 3.4), layout="constrained")
    axes = figure.subplots()
    colours = ["#2563eb" if name.startswith("next_id") else "#a8b0bd" for name in names]
    bars = axes.barh(names, [ratios[name] for name in names], color=colours)
    axes.bar_label(bars, fmt="%.2f", padding=4)
    axes.set_title(f"Time per ID in a burst, with {base} as 1 (shorter is faster)", loc="left")
    axes.set_xticks([])
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    path.parent.mkdir(exist_ok=True)
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(path, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
