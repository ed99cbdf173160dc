"""Formulas as SMT-LIB 2 text, and linear Horn clauses in the format of CHC-COMP."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import quote

from ppl_solvers.formula import TRUE, And, Formula, In, Masked, Not, Or, Var, conjuncts, variables
from ppl_solvers.terms import UNCHANGED, Bits, Less, Rewrite, Term

_SAFE = "".join(sorted(set(map(chr, range(32, 127))) - set("|\\%#")))


class Assertion(NamedTuple):
    name: str
    """Empty for one that no core should mention."""
    formula: Formula


class Clause(NamedTuple):
    """What is in `body` and meets the guard is in `head` once rewritten. No body is a start, and no head the goal."""

    body: str | None
    head: str | None
    guard: Formula = TRUE
    rewrite: Rewrite = UNCHANGED
    same: tuple[tuple[Var, Var], ...] = ()
    """More of the guard: these are equal."""
    name: str = ""


class Horn(NamedTuple):
    clauses: Sequence[Clause]
    local: frozenset[Var] = frozenset()
    """Chosen anew in each clause. The other variables are the arguments of every relation."""


def escaped(text: str) -> str:
    """Printable ASCII that can stand in a quoted symbol or a comment. The rest is written as in a URL."""
    return quote(text, _SAFE, errors="surrogatepass")


def smtlib(title: str, assertions: Sequence[Assertion], common: Formula = TRUE) -> Iterator[str]:
    yield from (f"; {escaped(title)}", "(set-option :produce-unsat-cores true)", "(set-logic QF_BV)")
    formulas = [assertion.formula for assertion in assertions]
    declared, prelude = _prelude(common)
    yield from (*prelude, *_declarations(variables(*formulas) - declared))
    printer = _Printer(formulas)
    terms = [printer.text(formula) for formula in formulas]
    yield from (f"(define-fun {name} () Bool {text})" for name, text in printer.shared)
    used = Counter[str]()
    for (name, _), term in zip(assertions, terms, strict=True):
        used[name] += 1
        label = escaped(name) + (f" #{used[name]}" if used[name] > 1 else "")
        yield f"(assert (! {term} :named |{label}|))" if name else f"(assert {term})"
    yield "(check-sat)"


@lru_cache(2)
def _prelude(common: Formula) -> tuple[set[Var], list[str]]:
    printer, declared = _Printer([]), variables(common)
    return declared, [*_declarations(declared), *(f"(assert {printer.text(part)})" for part in conjuncts(common))]


def _declarations(declared: set[Var]) -> Iterator[str]:
    return (f"(declare-const {_symbol(var)} {_sort(var)})" for var in sorted(declared))


def horn(title: str, system: Horn) -> Iterator[str]:
    """The clauses are satisfiable just when the goal cannot be reached."""
    yield from (f"; {escaped(title)}", "; unsat means yes: the clause that ends in false can be reached.")
    yield "(set-logic HORN)"
    read = {var for clause in system.clauses for var in _read(clause, None)}
    while (more := {var for clause in system.clauses for var in _read(clause, read)}) - read:
        read |= more
    state = sorted(read - system.local) or [Var("nothing", 1)]
    for name in dict.fromkeys(name for clause in system.clauses for name in clause[:2] if name):
        yield f"(declare-fun |{escaped(name)}| ({' '.join(map(_sort, state))}) Bool)"
    arguments = {var: _symbol(var) for var in state}
    bindings = " ".join(map(_binding, state))
    for clause in system.clauses:
        if clause.name:
            yield f"; {escaped(clause.name)}"
        yield _clause(clause, arguments, bindings)
    yield "(check-sat)"


def chain(assertions: Sequence[Assertion]) -> Horn:
    """A relation for what gets past each named assertion in turn."""
    named = [assertion for assertion in assertions if assertion.name]
    given = And(tuple(formula for name, formula in assertions if not name))
    relations = ["given", *(f"{number}: past {name}" for number, (name, _) in enumerate(named, 1))]
    links = (Clause(relations[at], relations[at + 1], formula) for at, (_, formula) in enumerate(named))
    return Horn([Clause(None, relations[0], given), *links, Clause(relations[-1], None)])


def _read(clause: Clause, wanted: Iterable[Var] | None) -> set[Var]:
    """The variables that it tests, or those from which it works out the wanted ones."""
    if wanted is None:
        return variables(clause.guard).union(*clause.same)
    return {source for var, term in clause.rewrite if var in wanted for source in _sources(term)}


def _sources(term: Term) -> Iterator[Var]:
    match term:
        case Var():
            yield term
        case Less(inner, _):
            yield from _sources(inner)
        case Bits(bits):
            yield from (var for bit in bits if not isinstance(bit, int) for var in _sources(bit[0]))


def _clause(clause: Clause, state: dict[Var, str], bindings: str) -> str:
    """`state` has the symbols of every relation's arguments, and `bindings` declares them."""
    printer, written = _Printer([clause.guard]), dict(clause.rewrite)
    guard = printer.text(clause.guard)
    lets = "".join(f"(let (({name} {text})) " for name, text in printer.shared)
    body = [f"(|{escaped(clause.body)}| {' '.join(state.values())})"] if clause.body else []
    body.append(lets + guard + ")" * len(printer.shared))
    body += [f"(= {_symbol(one)} {_symbol(other)})" for one, other in clause.same]
    after = {var: Var(f"next {var.name}", var.width) for var in sorted(written) if var in state}
    body += [f"(= {_symbol(new)} {_term(written[var], var.width)})" for var, new in after.items()]
    arguments = " ".join((state | {var: _symbol(new) for var, new in after.items()}).values())
    head = f"(|{escaped(clause.head)}| {arguments})" if clause.head else "false"
    more = {*after.values(), *_read(clause, None), *_read(clause, after)}
    declared = " ".join([bindings, *(_binding(var) for var in sorted(more) if var not in state)])
    return f"(assert (forall ({declared}) (=> {_joined('and', body)} {head})))"


def _term(term: Term, width: int) -> str:
    match term:
        case Var():
            if term.width > width:
                return f"((_ extract {width - 1} 0) {_symbol(term)})"
            return _symbol(term) if term.width == width else f"((_ zero_extend {width - term.width}) {_symbol(term)})"
        case Less(inner, amount):
            value, less = _term(inner, width), _number(min(amount, (1 << width) - 1), width)
            return f"(ite (bvult {value} {less}) {_number(0, width)} (bvsub {value} {less}))"
        case Bits(bits):
            text, *higher = (_bit(bits[index] if index < len(bits) else 0) for index in range(width))
            return "".join(f"(concat {bit} " for bit in reversed(higher)) + text + ")" * len(higher)
    return _number(term, width)


def _bit(bit: int | tuple[Var | Less, int]) -> str:
    if isinstance(bit, int):
        return f"#b{bit}"
    source, index = bit
    return f"((_ extract {index} {index}) {_term(source, max(index + 1, *(v.width for v in _sources(source))))})"


class _Printer:
    """Writes once, in `shared`, each part that is used twice."""

    def __init__(self, formulas: Iterable[Formula]) -> None:
        self.shared: list[tuple[str, str]] = []
        self._names: dict[int, str] = {}
        self._uses = Counter[int]()
        pending = list(formulas)
        while pending:
            part = pending.pop()
            self._uses[id(part)] += 1
            if isinstance(part, Not):
                pending.append(part.operand)
            elif isinstance(part, And | Or) and self._uses[id(part)] == 1:
                pending += part.operands

    def text(self, formula: Formula) -> str:
        match formula:
            case In():
                return _in(formula)
            case Masked(var, value, mask):
                return f"(= (bvand {_symbol(var)} {_number(mask, var.width)}) {_number(value, var.width)})"
            case Not(operand):
                return f"(not {self.text(operand)})"
            case And(operands) | Or(operands):
                if id(formula) not in self._names:
                    text = _joined("and" if isinstance(formula, And) else "or", [self.text(each) for each in operands])
                    if self._uses[id(formula)] < 2 or not operands:
                        return text
                    self._names[id(formula)] = f"${len(self.shared)}"
                    self.shared.append((self._names[id(formula)], text))
                return self._names[id(formula)]
        raise TypeError(f"{formula} has no fixed truth value")


def _joined(operator: str, parts: list[str]) -> str:
    if len(parts) > 1:
        return f"({operator} {' '.join(parts)})"
    return parts[0] if parts else "true" if operator == "and" else "false"


@lru_cache(2**16)
def _in(atom: In) -> str:
    return _joined("or", [_between(atom.var, low, high) for low, high in atom.ranges])


def _between(var: Var, low: int, high: int) -> str:
    if low == high:
        return f"(= {_symbol(var)} {_number(low, var.width)})"
    bounds = (("bvuge", low, 0), ("bvule", high, var.top))
    return _joined("and", [f"({op} {_symbol(var)} {_number(at, var.width)})" for op, at, end in bounds if at != end])


@lru_cache(2**16)
def _symbol(var: Var) -> str:
    """The width keeps it apart from every other symbol. Solvers reserve those that start with `@` or `.`."""
    name = escaped(var.name)
    return f"|{'#' * name.startswith(('@', '.'))}{name}#{var.width}|"


def _binding(var: Var) -> str:
    return f"({_symbol(var)} {_sort(var)})"


def _sort(var: Var) -> str:
    return f"(_ BitVec {var.width})"


def _number(value: int, width: int) -> str:
    return f"(_ bv{value} {width})"
