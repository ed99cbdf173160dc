"""Attacks random graphs of 500 nodes, alone and coupled, as chapter 4 of Maldonado-Lopez's thesis (2017) does.

Prints the reliability after 30% and 40% of the nodes are gone, and draws the curves into the folder that it is given.
"""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import networkx
from matplotlib.figure import Figure

from ppl_compiler import check_resilience
from ppl_compiler.reports.plot import draw_curves

NODES = 500
MANNERS = {"sequential": False, "recalculated": True}


def random_graph(folder, probability, seed):
    path = Path(folder, f"{probability}-{seed}.json")
    graph = networkx.gnp_random_graph(NODES, probability, seed)
    path.write_text(json.dumps(networkx.node_link_data(graph, edges="edges")))
    return path


def show(axes, title, curves):
    draw_curves(axes, title, curves)
    print(title)
    for label, values in curves.items():
        print(f"  {label:32} 30%: {values[NODES * 3 // 10]:.3f}   40%: {values[NODES * 4 // 10]:.3f}")


def alone(folder):
    figure = Figure(figsize=(11, 4.2), layout="constrained")
    graphs = {f"link probability {p}": random_graph(folder, p, 1) for p in (0.0125, 0.0184, 0.04)}
    for axes, (manner, recalculate) in zip(figure.subplots(1, 2), MANNERS.items(), strict=True):
        attack = {"attack": "betweenness", "recalculate": recalculate}
        curves = {label: check_resilience(path, **attack).attr for label, path in graphs.items()}
        show(axes, f"{manner.capitalize()} attack by betweenness", curves)
    return figure


def coupled(folder):
    figure = Figure(figsize=(11, 8), layout="constrained")
    attacked = random_graph(folder, 0.0125, 1)
    for row, probability in zip(figure.subplots(2, 2), (0.0152, 0.04), strict=True):
        other = random_graph(folder, probability, 2)
        for axes, (manner, recalculate) in zip(row, MANNERS.items(), strict=True):
            attack = {"attack": "betweenness", "recalculate": recalculate, "coupled": other}
            runs = {c: check_resilience(attacked, coupling=c, **attack) for c in ("high-high", "high-low", "random")}
            curves = {f"B, {coupling}": run.coupled_attr for coupling, run in runs.items()} | {"A": runs["random"].attr}
            show(axes, f"{manner.capitalize()} attack on A (0.0125), coupled to B ({probability})", curves)
    return figure


if __name__ == "__main__":
    pictures = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
    with TemporaryDirectory() as scratch:
        alone(scratch).savefig(pictures / "attacks.png", dpi=90)
        coupled(scratch).savefig(pictures / "couplings.png", dpi=90)
