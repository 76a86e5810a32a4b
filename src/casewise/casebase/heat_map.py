"""Weights as a heat map of labels by features."""

import numpy as np
from matplotlib.colors import LogNorm, PowerNorm
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from casewise.casebase.showing import labels_in_use
from casewise.casebase.state import State

_MOST_FEATURES, _MOST_LABELS = 50, 30


def heat_map(state: State) -> Figure:
    """Labels often differ too little to see, so a second panel shows just the differences."""
    weights, labels = state.model.tuning.weights, labels_in_use(state)[:_MOST_LABELS]
    whole = np.array([weights.of(), *map(weights.of, labels)])
    heaviest = np.argsort(-whole.max(axis=0), kind="stable")[:_MOST_FEATURES]
    heaviest = heaviest[np.argsort(-whole[0, heaviest], kind="stable")]
    grid, names = whole[:, heaviest], [state.labels.names[label][:32] for label in labels]
    ratios = np.clip((grid[1:] + 1e-9) / (grid[0] + 1e-9), 1 / 8, 8)
    reach = float(np.exp(np.abs(np.log(ratios)).max(initial=0)))
    panels = 1 + (reach > 1.01)
    size = (4 + 0.22 * len(heaviest), 2.2 + panels * (0.8 + 0.17 * len(grid)))
    figure = Figure(size, 110, layout="constrained")
    every = figure.subplots(panels, sharex=True, squeeze=False)[:, 0]

    image = every[0].imshow(grid, "Blues", PowerNorm(0.6, 0), aspect="auto")
    every[0].set_yticks(range(len(grid)), ["(global)", *names], parse_math=False, fontsize=8)
    every[0].axhline(0.5, color="black", linewidth=0.8)
    some = f", the {len(heaviest)} heaviest features" * (len(heaviest) < whole.shape[1])
    every[0].set_title(f"Share of the similarity ({state.model.tuning.method}{some})", loc="left")
    figure.colorbar(image, format=PercentFormatter(1), pad=0.015)
    if panels == 2:
        image = every[1].imshow(ratios, "RdBu_r", LogNorm(1 / reach, reach), aspect="auto")
        every[1].set_yticks(range(len(names)), names, parse_math=False, fontsize=8)
        every[1].set_title("Beside the global weight", loc="left")
        bar = figure.colorbar(image, ticks=[1 / reach, 1, reach], format="×{x:.2g}", pad=0.015)
        bar.minorticks_off()
    features = [state.schema.names[j][:32] for j in heaviest]
    every[-1].set_xticks(range(len(features)), features, parse_math=False, fontsize=8, rotation=90)
    return figure
