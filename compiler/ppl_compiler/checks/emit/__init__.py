"""The questions that the checks ask, stated in full so that another solver can decide them."""

from collections.abc import Iterator

from ppl_compiler.checks.emit.policies import policy_queries
from ppl_compiler.checks.emit.query import Omission, Query
from ppl_compiler.checks.emit.reservations import reservation_queries
from ppl_compiler.checks.emit.rules import rule_queries
from ppl_compiler.checks.policies.questions import Network
from ppl_compiler.model.document import Document
from ppl_compiler.model.settings import Settings
from ppl_compiler.model.tables import RuleSet


def queries(model: Document | RuleSet, settings: Settings) -> Iterator[Query | Omission]:
    """Each must be written before the next is asked for."""
    if isinstance(model, RuleSet):
        yield from rule_queries(model, settings)
        return
    if model.policies or model.paths:
        network = Network(model, settings)
        yield from policy_queries(network)
        yield from reservation_queries(network)
    for rule_set in model.rule_sets:
        yield from rule_queries(rule_set, settings)
    if model.rule_sets or model.slices or model.assertions:
        from ppl_compiler.checks.emit.network import network_queries

        yield from network_queries(model, settings)
