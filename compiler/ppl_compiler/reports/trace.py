"""A packet's outcomes, as text and JSON."""

from ppl_compiler.model.trace import Traced
from ppl_compiler.reports.json import hop_json
from ppl_compiler.reports.style import Style, printable
from ppl_compiler.reports.text import hop_lines, packet_text


def trace_json(traced: Traced) -> dict[str, object]:
    outcomes = [
        {"outcome": path.outcome, "hops": [hop_json(hop) for hop in path.hops]}
        | {key: value for key in ("end", "reason", "assumptions") if (value := getattr(path, key))}
        for path in traced.outcomes
    ]
    return {"outcomes": outcomes, "packet": dict(traced.packet), "complete": traced.complete}


def trace_text(traced: Traced, style: Style) -> str:
    lines = [f"packet: {packet_text(traced.packet)}"]
    for path in traced.outcomes:
        where = f" to {path.end}" if path.end else f" at {path.hops[-1].node}" if len(path.hops) > 1 else ""
        lines += ["", style("strong", path.outcome) + printable(where + (f": {path.reason}" if path.reason else ""))]
        lines += hop_lines(traced.packet, path.hops, style, whole=True)
        lines += [printable(f"    assuming that {text}") for text in path.assumptions]
    return "\n".join(
        lines if traced.complete else [*lines, "", "incomplete: the packet may have more outcomes than these"]
    )
