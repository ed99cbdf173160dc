"""A reliability curve as a table, as JSON and as CSV."""

import csv
from collections.abc import Iterator
from io import StringIO

from ppl_compiler.reports.style import Style, printable
from ppl_compiler.resilience.attack import Attack, Curve

_MOST_ROWS, _STEPS = 40, 20


def attack_title(attack: Attack) -> str:
    manner = "random" if attack.by == "random" else "recalculated" if attack.recalculate else "sequential"
    words = f"{manner} attack on {attack.of} " + (f"(seed {attack.seed})" if manner == "random" else f"by {attack.by}")
    coupling = f"{attack.coupling} coupling{' with cascades' * attack.cascade}" if attack.coupling else ""
    return ", ".join(filter(None, (words.capitalize(), "in reverse" * attack.reverse, coupling)))


def curve_json(curve: Curve) -> dict[str, object]:
    critical = [{"name": name, "attr": alone} for name, alone in curve.critical]
    return {"attr": curve.attr, "coupled_attr": curve.coupled_attr, "order": curve.order, "critical": critical}


def curve_csv(curve: Curve) -> str:
    text = StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["removals", "fraction", "attr", *["coupled_attr"] * bool(curve.coupled_attr), "removed"])
    for count, figures, name in _rows(curve):
        formula = name.lstrip().startswith(("=", "+", "-", "@"))  # a spreadsheet would run it
        writer.writerow([count, *figures, "'" * formula + name])
    return text.getvalue()


def curve_text(curve: Curve, style: Style) -> str:
    total = len(curve.order)
    shown = range(total + 1) if total <= _MOST_ROWS else {round(total * step / _STEPS) for step in range(_STEPS + 1)}
    heading = f"removals  share  reliability{'      coupled' * bool(curve.coupled_attr)}  last removed"
    rows = [
        f"{count:8}  {share:5.0%}{''.join(f'{value:13.4f}' for value in values)}  {name}".rstrip()
        for count, (share, *values), name in _rows(curve)
        if count in shown
    ]
    width = max(len(name) for name, _ in curve.critical)
    critical = f"The most critical {curve.attack.of} by {curve.attack.centrality}, and the reliability without each:"
    return "\n".join(
        [
            *(style("strong", attack_title(curve.attack)), "", style("frame", heading), *rows, ""),
            style("strong", critical),
            *(f"  {printable(name):{width}}  {alone:.4f}" for name, alone in curve.critical),
        ]
    )


def _rows(curve: Curve) -> Iterator[tuple[int, list[float], str]]:
    for count, name in enumerate(("", *curve.order)):
        figures = [count / len(curve.order), curve.attr[count], *curve.coupled_attr[count : count + 1]]
        yield count, figures, printable(name)
