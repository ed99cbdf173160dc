"""The CTL labelling algorithm, on any structure whose labels have `&`, `|` and `==`."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from ppl_compiler.encodings.graph import UNSETTLED
from ppl_compiler.model import fields as f
from ppl_compiler.model.actions import Outcome
from ppl_compiler.model.ctl import Ctl
from ppl_compiler.model.devices import IS_OWN
from ppl_compiler.model.network import Network
from ppl_compiler.model.values import port_value
from ppl_solvers.formula import FALSE, TRUE, Formula, equals, negate

Labels = list[Any]
"""For each state, the packets for which a formula holds there: a set, or for one concrete packet a truth value."""


class Where(NamedTuple):
    """A node with packets arriving, or with packets that have ended there, perhaps by leaving through a port."""

    node: str
    outcome: Outcome | None = None
    port: str | None = None


class Structure(NamedTuple):
    network: Network
    states: Sequence[Where]
    successors: Sequence[Sequence[tuple[int, Callable[[Any], Any]]]]
    """Each with the function that takes its packets back to this state's. An ended packet has none."""
    test: Callable[[int, Formula], Any]
    negate: Callable[[Any], Any]


class Labelling:
    def __init__(self, structure: Structure) -> None:
        self.structure, self.indices = structure, range(len(structure.states))
        self.true, self.false = self.where(lambda _: TRUE), self.where(lambda _: FALSE)
        self.predecessors: list[set[int]] = [set() for _ in self.indices]
        for index, successors in enumerate(structure.successors):
            for successor, _ in successors:
                self.predecessors[successor].add(index)
        # An open node takes no branch that comes to nothing. A packet with no branch at all is dropped where it is.
        devices = structure.network.devices
        self.viable = self.true
        self.stuck = self.false
        ends = self.where(lambda state: TRUE if state.outcome or devices[state.node].has_table else FALSE)
        self.viable = self.until(self.true, ends)
        self.stuck = [structure.negate(self.viable[index]) for index in self.indices]

    def where(self, test: Callable[[Where], Formula]) -> Labels:
        return [self.structure.test(index, test(state)) for index, state in enumerate(self.structure.states)]

    def negate(self, labels: Labels) -> Labels:
        return [self.structure.negate(label) for label in labels]

    def next(self, index: int, labels: Labels) -> Any:
        if self.structure.states[index].outcome:
            return labels[index]
        result = self.stuck[index] & labels[index]
        for successor, before in self.structure.successors[index]:
            result = result | before(labels[successor] & self.viable[successor])
        return result

    def fixpoint(self, labels: Labels, step: Callable[[int, Any], Any]) -> Labels:
        labels, pending = list(labels), dict.fromkeys(self.indices)
        while pending:
            index, _ = pending.popitem()
            if (label := step(index, self.next(index, labels))) != labels[index]:
                labels[index] = label
                pending |= dict.fromkeys(self.predecessors[index])
        return labels

    def until(self, holding: Labels, goal: Labels) -> Labels:
        return self.fixpoint(goal, lambda index, ahead: goal[index] | holding[index] & ahead)

    def always(self, holding: Labels) -> Labels:
        return self.fixpoint(holding, lambda index, ahead: holding[index] & ahead)

    def _unsettled(self, labels: Labels, hoping: bool) -> Labels:
        unknown, states = self.true if hoping else self.false, self.structure.states
        return [unknown[index] if states[index].outcome in UNSETTLED else labels[index] for index in self.indices]

    def of(self, formula: Ctl, hoping: bool) -> Labels:
        """Where it is not known what becomes of a packet, all that is said of its future holds if `hoping`."""
        operands = formula.operands

        def no(operand: Ctl) -> Ctl:
            return Ctl("not", (operand,))

        def given(index: int) -> Labels:
            return self._unsettled(self.of(operands[index], hoping), hoping)

        match formula.operator:
            case "header" | "at" | "delivered":
                return self.where(partial(self._atom, formula))
            case "dropped":
                return [a | b for a, b in zip(self.where(partial(self._atom, formula)), self.stuck, strict=True)]
            case "not":
                return self.negate(self.of(operands[0], not hoping))
            case "and":
                labels = self.true
                for operand in operands:
                    labels = [a & b for a, b in zip(labels, self.of(operand, hoping), strict=True)]
                return labels
            case "or":
                return self.of(no(Ctl("and", tuple(map(no, operands)))), hoping)
            case "EX":
                labels = given(0)
                return [self.next(index, labels) for index in self.indices]
            case "EF":
                return self.until(self.true, given(0))
            case "EG":
                return self.always(given(0))
            case "EU":
                return self.until(given(0), given(1))
            case "AX":
                return self.of(no(Ctl("EX", (no(operands[0]),))), hoping)
            case "AF":
                return self.of(no(Ctl("EG", (no(operands[0]),))), hoping)
            case "AG":
                return self.of(no(Ctl("EF", (no(operands[0]),))), hoping)
            case "AU":
                neither = Ctl("and", tuple(map(no, operands)))
                failing = Ctl("or", (Ctl("EU", (no(operands[1]), neither)), Ctl("EG", (no(operands[1]),))))
                return self.of(no(failing), hoping)

    def _atom(self, formula: Ctl, state: Where) -> Formula:
        network = self.structure.network
        match formula.operator:
            case "delivered" if not state.outcome and state.node in network.hosts:
                return FALSE if network.devices[state.node].filters else negate(IS_OWN)
            case "delivered":
                return TRUE if state.outcome == "delivered" else FALSE
            case "dropped":
                return TRUE if state.outcome in ("dropped", "black-hole") else FALSE
            case "at" if not formula.nodes or state.node not in formula.nodes.names:
                return FALSE
            case "at" if formula.nodes and formula.nodes.port:
                port = network.port(state.node, formula.nodes.port)
                return (TRUE if state.port == port else FALSE) if state.outcome else equals(f.IN_PORT, port_value(port))
        return formula.header
