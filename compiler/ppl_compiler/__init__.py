"""A compiler and linter for network policy. Each name is imported when it is first used."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ppl_compiler.api.audit import audit_keygen as audit_keygen
    from ppl_compiler.api.audit import audit_request as audit_request
    from ppl_compiler.api.audit import audit_respond as audit_respond
    from ppl_compiler.api.audit import audit_verify as audit_verify
    from ppl_compiler.api.check import check as check
    from ppl_compiler.api.diff import diff as diff
    from ppl_compiler.api.emit import emit as emit
    from ppl_compiler.api.explain import explain as explain
    from ppl_compiler.api.fmt import fmt as fmt
    from ppl_compiler.api.guard import Guard as Guard
    from ppl_compiler.api.query import query as query
    from ppl_compiler.api.repair import find_repair as find_repair
    from ppl_compiler.api.resilience import check_resilience as check_resilience
    from ppl_compiler.api.snapshot import snapshot as snapshot
    from ppl_compiler.api.synth import synth as synth
    from ppl_compiler.api.trace import trace as trace
    from ppl_compiler.model.findings import Finding as Finding
    from ppl_compiler.model.report import Report as Report
    from ppl_compiler.model.source import BadInput as BadInput
    from ppl_solvers.budget import Undecided as Undecided
else:
    # A function cannot share its name with a subpackage, hence `Guard`, `find_repair` and the like.
    _HOMES = {
        **{n: f"api.{n}" for n in ("check", "explain", "trace", "query", "diff", "emit", "synth", "fmt", "snapshot")},
        **{f"audit_{step}": "api.audit" for step in ("keygen", "request", "respond", "verify")},
        "Guard": "api.guard",
        "find_repair": "api.repair",
        "check_resilience": "api.resilience",
        "Finding": "model.findings",
        "Report": "model.report",
        "BadInput": "model.source",
        "Undecided": "api.calls",
    }

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        found = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
        if name.islower():
            from ppl_compiler.api.calls import public

            found = public(found, timed=name != "snapshot")  # whose timeout is for each answer
        return globals().setdefault(name, found)

    def __dir__():
        return sorted(_HOMES)
