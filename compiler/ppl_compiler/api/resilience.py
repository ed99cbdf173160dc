"""`resilience`: which failures break a policy, and how a topology stands up to an attack."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, Literal, NoReturn, overload

from ppl_compiler import readers
from ppl_compiler.api.extras import needs_extra
from ppl_compiler.api.files import write_atomically
from ppl_compiler.api.inputs import StrPath, make_settings
from ppl_compiler.model.document import Document
from ppl_compiler.model.findings import Result, Unchecked
from ppl_compiler.model.report import Report
from ppl_compiler.model.settings import Settings
from ppl_compiler.model.source import BadInput, Problem, Source, Span
from ppl_compiler.model.topology import Topology
from ppl_solvers.solver import Engine

if TYPE_CHECKING:
    from ppl_compiler.resilience.attack import Attack, Curve

ATTACKS = ("betweenness", "degree", "closeness", "eigenvector", "random")
COUPLINGS = ("high-high", "high-low", "random")
PARTS = ("links", "nodes")


@overload
def check_resilience(path: StrPath, *, failures: int, **options: Any) -> Report: ...
@overload
def check_resilience(path: StrPath, *, attack: str, **options: Any) -> Curve: ...
def check_resilience(path: StrPath, **options: Any) -> Report | Curve:
    """With `failures`, what that many can break. With `attack`, the reliability curve. Raises `BadInput`.

    The keywords are the command's options.
    """
    given = {name: value for name, value in options.items() if value is not None and value is not False}
    if ("failures" in given) == ("attack" in given):
        _refuse("give either --failures or --attack", "for example --failures 2, or --attack betweenness")
    mode, others = ("failures", _OF_ATTACKS) if "failures" in given else ("attack", _OF_FAILURES)
    for name in others:
        if name in given:
            _refuse(f"--{name} has no meaning with --{mode}", "leave it out")
    for name, choices in ("attack", ATTACKS), ("coupling", COUPLINGS), ("of", PARTS):
        if given.get(name, choices[0]) not in choices:
            _refuse(f"{given[name]} is not a value of --{name}", f"use one of {', '.join(choices)}")
    return (_failures if mode == "failures" else _attack)(path, **given)


_CODES = ("fragile-policy", "policy-violation", "bypass", "loop")
_OF_FAILURES = ("select", "ignore", "at")
_OF_ATTACKS = ("recalculate", "reverse", "seed", "coupled", "coupling", "cascade", "plot")


def _refuse(message: str, hint: str, source: Source | None = None) -> NoReturn:
    raise BadInput(Problem(Span(source, 1) if source else None, message, hint))


def _failures(
    path: StrPath,
    failures: int,
    of: Literal["links", "nodes"] = "links",
    select: Iterable[str] | None = None,
    ignore: Iterable[str] = (),
    engine: Engine = "auto",
    timeout: float | None = None,
    at: str | None = None,
) -> Report:
    from ppl_compiler.checks.run import collect

    if failures < 1:
        _refuse("--failures must be 1 or more", "`ppl-compile check` looks at the network with nothing down")
    settings = make_settings(select=select, ignore=ignore, engine=engine, timeout=timeout, at=at)
    if not settings.wants(*_CODES):
        _refuse(
            "none of the chosen checks is about failures, so nothing would be checked", f"they are {', '.join(_CODES)}"
        )
    source = Source.read(os.fspath(path))
    document = _document(source)
    if document is None:
        _refuse("--failures needs a PPL file", "name this file in one; or for a bare topology, use --attack", source)
    if not document.topology.links:
        _refuse("this file has no links, so nothing can fail", "add `define link` or `define topology`", source)
    if not document.rule_sets and not any(policy.demands for policy in document.policies):
        hint = "add a policy that permits some traffic; or to judge the topology alone, use --attack"
        _refuse("this file has no demand and no device, so no failure can break anything", hint, source)
    report = collect(source.path, _results(document, failures, of, settings), settings)
    policies = tuple(policy.id for policy in document.policies)
    return Report((report._replace(policies=policies, topology=document.topology, labels=document.vocabulary.labels),))


def _results(document: Document, failures: int, of: Literal["links", "nodes"], settings: Settings) -> Iterator[Result]:
    if settings.wants("fragile-policy"):
        from ppl_compiler.checks.policies.fragile import fragile

        yield from fragile(document, failures, of, settings)
    if document.rule_sets:
        from ppl_compiler.resilience.failures import opened_faults

        yield from (remark for rules in document.rule_sets for remark in rules.remarks if isinstance(remark, Unchecked))
        yield from opened_faults(document, failures, of, settings)


def _attack(
    path: StrPath,
    attack: Any,
    coupled: StrPath | None = None,
    plot: StrPath | None = None,
    timeout: float | None = None,
    engine: Engine = "auto",
    **manner: Any,
) -> Curve:
    from ppl_compiler.resilience.attack import Attack, run_attack

    plan, deadline = Attack(attack, **manner), make_settings(engine=engine, timeout=timeout).deadline
    _check_coupling(plan, coupled is not None)
    draw = None if plot is None else _plotter(plot)
    topology, other = _topology(path), None if coupled is None else _topology(coupled)
    if coupled and other and len(other.nodes) != len(topology.nodes):
        sizes = f"{os.fspath(path)} has {len(topology.nodes):,} nodes and {os.fspath(coupled)} has {len(other.nodes):,}"
        _refuse(f"coupled networks must be of one size, but {sizes}", "each node needs exactly one partner")
    curve = run_attack(topology, plan, other, deadline)
    if draw:
        draw(curve)
    return curve


def _check_coupling(attack: Attack, coupled: bool) -> None:
    if coupled and not attack.coupling:
        _refuse("--coupled needs --coupling, which says how nodes pair up", f"use one of {', '.join(COUPLINGS)}")
    if not coupled and (attack.coupling or attack.cascade):
        _refuse(f"--{'coupling' if attack.coupling else 'cascade'} needs a second network", "add --coupled FILE")
    if coupled and attack.of == "links" and not attack.cascade:
        _refuse("only nodes are coupled, so a lost link does nothing to the second network", "add --cascade")


def _plotter(path: StrPath) -> Callable[[Curve], None]:
    """Refuses before the attack runs, rather than after."""
    kind = os.path.splitext(path)[1].lower().removeprefix(".")
    if kind not in ("png", "svg", "pdf"):
        _refuse(f"cannot tell what kind of picture {os.fspath(path)} is to be", "end its name in .png, .svg or .pdf")
    with needs_extra("plot"):
        from ppl_compiler.reports.plot import curve_picture
    return lambda curve: write_atomically(path, curve_picture(curve, kind))


def _document(source: Source) -> Document | None:
    is_ppl = source.path.lower().endswith(".ppl") or readers.detect(source, ["ppl"])
    model = readers.read(source, "ppl") if is_ppl else None
    return model if isinstance(model, Document) else None


def _topology(path: StrPath) -> Topology:
    from ppl_compiler.readers.topologies import read_topology

    source = Source.read(os.fspath(path))
    document = _document(source)
    topology = document.topology if document else read_topology(source)
    if len(topology.nodes) < 2 or not topology.links:
        lack = "no nodes" if not topology.nodes else "only one node" if len(topology.nodes) < 2 else "no links"
        _refuse(f"this topology has {lack}, so there is nothing to attack", "check what wrote it", source)
    return topology
