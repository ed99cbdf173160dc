"""The result of `synth`, as text and as JSON."""

from ppl_compiler.reports.json import report_json
from ppl_compiler.reports.style import PLAIN, Style, counted, printable
from ppl_compiler.reports.text import render
from ppl_compiler.synthesis.result import Synthesis


def synthesis_json(result: Synthesis) -> dict[str, object]:
    return {
        "satisfiable": result.satisfiable,
        "optimal": result.optimal,
        "firewalls": result.firewalls,
        "rules": result.rules,
        "fewest_firewalls": result.fewest_firewalls,
        "devices": list(result.devices),
        "files": list(result.files),
        **report_json(result.report),
    }


def synthesis_text(result: Synthesis, folder: str, style: Style = PLAIN) -> str:
    report = result.report
    found = render(report, style) + "\n" if report.findings or report.unchecked or report.limits else ""
    if not result.files:
        return found + ("No configuration exists. " if result.satisfiable is False else "") + "Nothing was written.\n"
    if result.target == "openflow":
        lines = [f"Made {counted(result.rules, 'flow')} in {counted(len(result.devices), 'table')}."]
    else:
        places = f", at {', '.join(result.devices)}" if result.devices else ""
        lines = [f"Placed {counted(result.firewalls, 'firewall')} with {counted(result.rules, 'rule')}{places}."]
        if result.optimal:
            lines.append("Both numbers are proved to be the least.")
        else:
            proved = "The firewalls are proved to be the fewest, but not the rules" * result.fewest_firewalls
            lines.append(f"{proved or 'Neither number is proved to be the least'}; a long --timeout searches further.")
    lines.append(f"Read back and checked, then written to {folder}: {counted(len(result.files), 'file')}.")
    return found + "\n".join(map(printable, lines)) + "\n"
