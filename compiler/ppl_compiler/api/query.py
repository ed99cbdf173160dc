"""Which packets can get from here to there, who reaches whom, and any CTL formula."""

from collections.abc import Iterable
from functools import partial
from typing import Literal

from ppl_compiler.api.inputs import StrPath, load, make_settings, split_names
from ppl_compiler.api.spreading import spread, workers_for
from ppl_compiler.model.answers import Answer, Flow, Flows, Pairs, Verdict
from ppl_compiler.model.document import Document
from ppl_compiler.model.lone import network_of
from ppl_compiler.model.network import Network
from ppl_compiler.model.policies import Nodes, Pattern, Policy
from ppl_compiler.model.settings import Settings
from ppl_compiler.model.source import BadInput, Problem, Span, did_you_mean
from ppl_compiler.model.tables import RuleSet
from ppl_compiler.model.vocabulary import Untied
from ppl_compiler.readers.ppl.reader import read_ctl, read_predicate
from ppl_solvers.budget import Undecided, room
from ppl_solvers.formula import TRUE, Formula
from ppl_solvers.solver import Engine

MAX_FLOWS = 1000
UNSETTLED = "more may get through: some packets go to the controller, or meet an action that is not modelled"


@room()
def query(
    path: StrPath,
    *,
    start: str | None = None,
    end: str | None = None,
    traffic: str | None = None,
    via: Iterable[str] = (),
    avoid: Iterable[str] = (),
    flows: Literal["maximal", "atomic"] = "maximal",
    all_pairs: bool = False,
    ctl: str | None = None,
    engine: Engine = "auto",
    timeout: float | None = None,
    at: str | None = None,
    jobs: int = 1,
    cluster: str | None = None,
    input_format: str | None = None,
    ipsets: Iterable[StrPath] = (),
) -> Answer:
    """Give `start` and `end` for `Flows`, `all_pairs` for `Pairs`, or `ctl` for a `Verdict`."""
    if [start is not None or end is not None, all_pairs, ctl is not None].count(True) != 1:
        raise BadInput(Problem(None, "ask one question", "give --from and --to, or --all-pairs, or --ctl"))
    settings = make_settings(engine=engine, timeout=timeout, at=at, jobs=jobs)
    if cluster and not all_pairs:
        raise BadInput(Problem(None, "only --all-pairs runs on a cluster", "leave out --cluster"))
    ipsets = tuple(ipsets)
    with workers_for(cluster) as workers:
        if all_pairs and (plan := spread(path, input_format, ipsets, settings, workers)):
            from ppl_compiler.cluster.pairs import all_pairs as pairs_in_shards

            return pairs_in_shards(*plan, partial(_pairs, traffic))
    model = load(path, input_format, ipsets)
    if all_pairs:
        return _pairs(traffic, model, settings)
    network = _network(model)
    if ctl is not None:
        return _verdict(network, settings, ctl)
    packets, span = _packets(network, settings, traffic), Span(model.source, 1)
    pattern = Pattern(
        (_nodes(network, start) if start else None, None, _nodes(network, end) if end else None), "", span
    )
    passing, avoided = (tuple(_nodes(network, name) for name in split_names(names)) for names in (via, avoid))
    wanted = Policy("query", span, "", None, (pattern,), packets, waypoints=(passing,), avoid=avoided)
    return _flows(network, settings, wanted, flows == "atomic")


def _network(model: Document | RuleSet) -> Network:
    if isinstance(model, RuleSet) and model.kind == "firewall":
        hint = "bind it in a PPL file with `define firewall`, or follow one packet with `trace`"
        raise BadInput(Problem(Span(model.source, 1), "a firewall by itself has no places to ask about", hint))
    return network_of(model)


def _pairs(traffic: str | None, model: Document | RuleSet | Network, settings: Settings) -> Pairs:
    from ppl_compiler.checks.network.pairs import all_pairs

    network = model if isinstance(model, Network) else _network(model)
    reaches, unsettled = all_pairs(network, settings, _packets(network, settings, traffic))
    return Pairs(reaches, (UNSETTLED,) * unsettled)


def _packets(network: Network, settings: Settings, traffic: str | None) -> Formula:
    document = network.written
    try:
        predicate = TRUE if traffic is None else read_predicate(traffic, document if document.names else None)
        return document.vocabulary.on_packets(predicate, settings.at)
    except Untied as reason:
        raise BadInput(Problem(None, "the traffic cannot be told from packets", str(reason))) from None


def _nodes(network: Network, text: str) -> Nodes:
    spelling = {name.lower(): name for name in network.devices}
    name, _, port = (text, "", "") if text.lower() in spelling else text.partition(":")
    if name.lower() not in spelling:
        try:
            zone = read_ctl(f"at({text})", network.written).nodes if network.written.names else None
        except BadInput:
            zone = None
        if zone is None:
            raise BadInput(Problem(None, f"{name} is not a host, node or zone", did_you_mean(name, network.devices)))
        return zone
    node = spelling[name.lower()]
    ports = network.devices[node].box.ports or ()
    if port and network.port(node, port) not in ports:
        raise BadInput(Problem(None, f"{node} has no port {port}", f"its ports are {', '.join(ports[:20])}"))
    return Nodes(frozenset({node}), text, port=network.port(node, port) if port else None)


def _flows(network: Network, settings: Settings, wanted: Policy, atomic: bool) -> Flows:
    from ppl_compiler.checks.network import flows
    from ppl_compiler.model.predicates import show_predicate

    search, found = flows.Flows(network, settings, wanted), list[Flow]()
    limits = [UNSETTLED] * search.unsettled()
    try:
        for path, sent, received, witness in search.flows(atomic):
            if len(found) == MAX_FLOWS:
                raise Undecided(f"only the first {MAX_FLOWS} flows are listed; narrow the question")
            found.append(Flow(path, show_predicate(sent), show_predicate(received), witness))
    except Undecided as limit:
        limits.append(str(limit))
    return Flows(tuple(found), tuple(limits))


def _verdict(network: Network, settings: Settings, text: str) -> Verdict:
    from ppl_compiler.checks.network.analysis import Analysis
    from ppl_compiler.checks.network.ctl import UNDECIDED, Checker, headers_in

    if not network.written.names:
        raise BadInput(Problem(None, "a CTL formula needs a PPL file", "bind the table with `define flows`"))
    formula = read_ctl(text, network.written)
    analysis = Analysis(network, settings, headers_in(formula))
    holds, _, trace = Checker(analysis).decide(formula)
    return Verdict(holds, analysis.tracer.witness(trace) if trace else None, (UNDECIDED,) * (holds is None))
