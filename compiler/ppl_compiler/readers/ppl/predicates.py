"""Predicates on traffic, and formulas of computation tree logic."""

from typing import Any

from ppl_compiler.model.ctl import Ctl
from ppl_compiler.model.fields import ENCRYPTED, FIELDS
from ppl_compiler.model.source import BadInput, did_you_mean
from ppl_compiler.model.values import PROTOCOLS
from ppl_compiler.model.vocabulary import Untied
from ppl_compiler.readers.ppl.comparisons import BUILT_IN, compare
from ppl_compiler.readers.ppl.names import Names, each
from ppl_compiler.readers.ppl.network import nodes_of, place_of
from ppl_compiler.readers.ppl.syntax import Tree, Word, bad, first_word
from ppl_solvers.formula import TRUE, Formula, Var, all_of, any_of, between, equals, negate, variables

_PLAIN = {"=": "==", "in": "==", "∈": "==", "≠": "!=", "≤": "<=", "≥": ">="}
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}


def predicate(names: Names, *trees: Tree | Word) -> Formula:
    """The conjunction of the trees. Every field that they name stays in it, as a policy speaks of those it names."""
    named: set[Var] = set()
    formula = all_of(*each(lambda tree: _formula(names, tree, named), trees))
    folded_away = sorted((named & FIELDS.keys()) - variables(formula))
    return all_of(formula, *(any_of(equals(var, 0), negate(equals(var, 0))) for var in folded_away))


def header_predicate(names: Names, tree: Tree | Word) -> Formula:
    """A predicate on packets alone. A user or class stands for the headers that it is tied to."""
    try:
        return names.document.vocabulary.on_packets(predicate(names, tree))
    except Untied:
        hint = "name header fields, or users and classes that `define traffic` ties to them"
        raise bad(first_word(tree), "a packet alone does not tell whether this holds", hint) from None


def _formula(names: Names, tree: Tree | Word, named: set[Var]) -> Formula:
    if isinstance(tree, Word):
        return TRUE
    parts = tree.children
    if tree.data == "comparison":
        if len(parts) == 1:
            return _alone(names, parts[0])
        return all_of(*each(lambda at: _comparison(names, parts[at : at + 3], named), range(0, len(parts) - 1, 2)))
    operands = each(lambda part: _formula(names, part, named), parts)
    if tree.data == "negation":
        return negate(operands[0])
    return all_of(*operands) if tree.data == "conjunction" else any_of(*operands)


def _comparison(names: Names, sides: list[Any], named: set[Var]) -> Formula:
    def is_subject(side: Tree | Word) -> bool:
        return isinstance(side, Word) and (side.key in BUILT_IN or side in names.categories)

    left, sign, right = sides
    written = first_word(sign).key
    relation = _PLAIN.get(written, written)
    if not is_subject(left) and is_subject(right):
        left, right, relation = right, left, _MIRRORED.get(relation, relation)
    if not isinstance(left, Word):
        raise bad(first_word(left), "this compares two values", "put a field such as dst_port on the left")
    formula = compare(names, left, "==" if relation == "!=" else relation, right, named)
    return negate(formula) if relation == "!=" else formula


def _alone(names: Names, word: Tree | Word) -> Formula:
    """A class value without its class."""
    if not isinstance(word, Word):
        raise bad(first_word(word), "a set or range cannot stand alone", "compare it, as in dst_port in {80, 443}")
    categories = [declared.body for declared in names.categories.declared.values()]
    having = [category for category in categories if word in category.labels]
    if len(having) == 1:
        return between(having[0].var, *having[0].labels.find(word).body)
    if having:
        owners = " and ".join(category.var.name for category in having)
        raise bad(word, f"{word.name} is a value of {owners}", f"write {having[0].var.name} == {word.text}")
    if word.key == ENCRYPTED.name:
        return equals(ENCRYPTED, 1)
    if names.is_lost(word):
        raise BadInput
    subjects = {"service": word in names.services, "user": word in names.people, "protocol": word.key in PROTOCOLS}
    hints = [f"write {subject} == {word.text}" for subject, fits in subjects.items() if fits]
    labels = [label.name for category in categories for label in category.labels.declared.values()]
    hint = (hints or [did_you_mean(word.name, labels)])[0] or "write a comparison, or * for all traffic"
    raise bad(word, f"{word.name} is not a value of any class", hint)


def ctl(names: Names, tree: Tree | Word) -> Ctl:
    def operands(*parts: Tree | Word) -> tuple[Ctl, ...]:
        return tuple(each(lambda part: ctl(names, part), parts))

    operator: Any
    match tree:
        case Tree("comparison", [Word() as word]) if word.key in ("delivered", "dropped"):
            operator = word.key
            return Ctl(operator)
        case Tree("comparison", [Word() as word]) if did_you_mean(word.key, ("delivered", "dropped")) and not any(
            word in declared.body.labels for declared in names.categories.declared.values()
        ):
            raise bad(word, f"unexpected {word.text}", did_you_mean(word.key, ("delivered", "dropped")))
        case Tree("at", [word]):
            name, port = word.split_port()
            nodes = nodes_of(names, name)
            return Ctl("at", nodes=nodes._replace(port=place_of(names, word, False).port) if port else nodes)
        case Tree("negation" | "conjunction" | "disjunction", parts):
            operator = {"negation": "not", "conjunction": "and", "disjunction": "or"}[tree.data]
            return Ctl(operator, operands(*parts))
        case Tree("implication", parts):
            condition, consequence = operands(*parts)
            return Ctl("or", (Ctl("not", (condition,)), consequence))
        case Tree("temporal", [quantifier, operand]):
            operator = first_word(quantifier).key.upper()
            return Ctl(operator, operands(operand))
        case Tree("until", [word, *parts]):
            if word.key not in ("e", "a"):
                raise bad(word, f"unexpected {word.text}", "write E[p U q] or A[p U q]")
            return Ctl("EU" if word.key == "e" else "AU", operands(*parts))
    return Ctl("header", header=header_predicate(names, tree))
