"""Reliability curves as pictures. This needs the `plot` extra."""

from collections.abc import Mapping, Sequence
from io import BytesIO
from itertools import cycle
from textwrap import fill

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from ppl_compiler.reports.resilience import attack_title
from ppl_compiler.reports.style import printable
from ppl_compiler.resilience.attack import Curve

_UNDATED: dict[str, dict[str, None]] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


def draw_curves(axes: Axes, title: str, curves: Mapping[str, Sequence[float]], of: str = "nodes") -> None:
    for (label, values), dashes in zip(curves.items(), cycle(("-", "--", "-.", ":")), strict=False):
        axes.plot([count / (len(values) - 1) for count in range(len(values))], values, linestyle=dashes, label=label)
    axes.set(xlabel=f"{of} removed", ylabel="average two-terminal reliability", xlim=(0, 1), ylim=(-0.02, 1.02))
    axes.set_title(fill(title, 60), fontsize="medium")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(alpha=0.3)
    if len(curves) > 1:
        axes.legend()


def curve_picture(curve: Curve, kind: str) -> bytes:
    """`kind` is png, svg or pdf."""
    figure, picture = Figure(figsize=(7, 4.5), layout="constrained"), BytesIO()
    curves = {"attacked network": curve.attr} | ({"coupled network": curve.coupled_attr} if curve.coupled_attr else {})
    draw_curves(figure.subplots(), attack_title(curve.attack), curves, curve.attack.of)
    critical = printable(", ".join(name for name, _ in curve.critical))
    figure.supxlabel(fill(f"Most critical: {critical}", 100, max_lines=3), fontsize="small", parse_math=False)
    with rc_context({"svg.hashsalt": "ppl"}):  # the same bytes each time
        figure.savefig(picture, format=kind, dpi=130, metadata=_UNDATED.get(kind))
    return picture.getvalue()
