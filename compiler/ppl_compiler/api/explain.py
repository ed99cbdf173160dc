"""Why? One finding in full, or what a code means."""

import os
from typing import Any, NamedTuple, overload

from ppl_compiler.api.check import check
from ppl_compiler.api.inputs import StrPath, load, unknown_code
from ppl_compiler.model.document import Document
from ppl_compiler.model.findings import SEVERITIES, Finding
from ppl_compiler.model.source import BadInput, Problem
from ppl_compiler.reports.explain_ovs import ovs_command
from ppl_compiler.reports.pages import page
from ppl_compiler.reports.replay import replay_command
from ppl_compiler.reports.style import counted
from ppl_solvers.budget import Undecided


class Explanation(NamedTuple):
    finding: Finding
    argument: tuple[str, ...]
    """Paragraphs."""
    replay: str
    """A shell command that follows the witness, if there is one."""


@overload
def explain(code: str, /) -> str: ...
@overload
def explain(*paths: StrPath, number: int, **options: Any) -> Explanation: ...
def explain(*paths: StrPath, number: int | None = None, **options: Any) -> Explanation | str:
    """The finding with this number, from 1, in what `check` reports with the same options. Or the page of a code."""
    if number is None:
        code = str(paths[0]).lower()
        if code not in SEVERITIES:
            raise BadInput(unknown_code(code))
        return page(code)
    options["jobs"] = 1  # an argument cannot leave the process that found it
    report = check(*paths, **options)
    found = [(file, finding) for file in report.files for finding in file.findings]
    if not 1 <= number <= len(found):
        if report.limits:
            raise Undecided(report.limits[0])
        hint = f"the check gives {counted(len(found), 'finding')}; pass the same files and options as to the check"
        raise BadInput(*report.problems, Problem(None, f"there is no finding {number}", hint))
    file, finding = found[number - 1]
    reading = [word for ipset in options.get("ipsets", ()) for word in ("--ipset", str(ipset))]
    reading += ["--input-format", options["input_format"]] if options.get("input_format") else []
    replay = replay_command(file, finding.witness, *reading) if finding.witness else ""
    argument = tuple(finding.argument() if finding.argument else ())
    if finding.witness and finding.witness.hops and file.topology and os.path.isfile(file.path):
        document = load(file.path, options.get("input_format"), options.get("ipsets", ()))
        if isinstance(document, Document) and (command := ovs_command(document, finding.witness)):
            argument += (f"To follow it in Open vSwitch, as far as patch ports lead:\n  {command}",)
    return Explanation(finding, argument, replay)
