"""The traffic of a change, made short enough to read."""

from ppl_compiler.model.differences import Change
from ppl_compiler.model.fields import CT_MARK, FIELDS, MARK, WELL_FORMED
from ppl_compiler.model.packets import PREFERRED
from ppl_compiler.model.predicates import show_predicate
from ppl_compiler.model.settings import Settings
from ppl_compiler.model.vocabulary import Vocabulary
from ppl_solvers.budget import Undecided
from ppl_solvers.formula import (
    FALSE,
    TRUE,
    And,
    Atom,
    Formula,
    In,
    Masked,
    Not,
    Or,
    Var,
    all_of,
    any_of,
    atoms,
    negate,
    possibly,
    rewrite,
    within,
)
from ppl_solvers.ranges import Ranges, intersect
from ppl_solvers.search import Space

_PRUNED_UP_TO = 30
_READABLE_DEPTH, _PRINTABLE_DEPTH = 5, 10
_DIAGRAM_NODES = 2**22


def described(change: Change, expected: Formula | None, vocabulary: Vocabulary | None, settings: Settings) -> Change:
    """Fills in `predicate` and `expected`."""
    traffic = possibly(change.traffic)
    if expected is not None:
        space = Space(vocabulary.universe if vocabulary else WELL_FORMED, {}, settings.deadline)
        change = change._replace(expected=space.find([traffic, negate(expected)]) is None)
    return change._replace(predicate=change.predicate or show_predicate(shortened(traffic, settings), vocabulary))


def shortened(formula: Formula, settings: Settings) -> Formula:
    """The same packets: ranges first, then exceptions without what the ranges or other exceptions already say."""
    # A diagram that compares two marks bit by bit would be far larger than the formula.
    if _deeper(formula, _READABLE_DEPTH) and not (_compares_marks(formula) and not _deeper(formula, _PRINTABLE_DEPTH)):
        return _as_boxes(formula)
    known: dict[Var, Ranges] = {}

    def fold(atom: Atom, _: bool) -> Formula:
        if type(atom) is not In or atom.var not in known:
            return atom
        left = intersect(atom.ranges, known[atom.var])
        return TRUE if left == known[atom.var] else atom if left else FALSE

    rest = _parts(formula)
    while True:
        for part in rest:
            if type(part) is In:
                known[part.var] = intersect(part.ranges, known.get(part.var, part.ranges))
        rest = list(dict.fromkeys(_parts(all_of(*(rewrite(part, fold) for part in rest if type(part) is not In)))))
        if not any(type(part) is In for part in rest):
            break
    ranges = [within(var, values) for var, values in known.items()]
    if 1 < len(rest) <= _PRUNED_UP_TO:
        space = Space(all_of(*ranges), {}, settings.deadline)
        for part in list(rest):
            if space.find([negate(part), *(other for other in rest if other is not part)]) is None:
                rest.remove(part)
    return all_of(*ranges, *rest)


def _compares_marks(formula: Formula) -> bool:
    bits = {(atom.var, atom.mask) for atom in atoms(formula) if type(atom) is Masked}
    return sum((MARK, mask) in bits for var, mask in bits if var == CT_MARK) > 8


def _deeper(formula: Formula, depth: int) -> bool:
    if type(formula) is Not:
        return _deeper(formula.operand, depth)
    return isinstance(formula, And | Or) and (not depth or any(_deeper(part, depth - 1) for part in formula.operands))


def _as_boxes(formula: Formula) -> Formula:
    """Rewrites and returns give formulas that share parts, and that would be far too long as text."""
    from ppl_solvers.describe import boxes_of
    from ppl_solvers.layout import Layout
    from ppl_solvers.sets import Sets

    layout = Layout()
    layout.add(formula, WELL_FORMED)
    sets = Sets(layout, FIELDS, _DIAGRAM_NODES)
    try:
        return any_of(*boxes_of(sets, sets.of(formula), sets.of(WELL_FORMED), PREFERRED))
    except MemoryError:
        raise Undecided("the traffic of a change is too intricate to write down") from None


def _parts(formula: Formula) -> list[Formula]:
    match formula:
        case And(operands):
            return [part for operand in operands for part in _parts(operand)]
        case Not(Or(operands)):
            return [part for operand in operands for part in _parts(negate(operand))]
    return [formula]
