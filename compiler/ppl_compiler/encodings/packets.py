"""The packet sets for a survey of devices."""

from ppl_compiler.model import fields as f
from ppl_compiler.model.settings import Settings
from ppl_compiler.model.survey import Survey
from ppl_solvers.formula import Var
from ppl_solvers.sets import Sets
from ppl_solvers.solver import new_solver

# What is rewritten at every hop comes first, as that makes rewriting cheap; then what forwarding looks at. A device's
# first choices come before the header, as the sets of their branches then add up rather than multiply.
_FIRST = f.IN_PORT, f.OUT_PORT, f.TTL
_ADDRESSES = f.ETH_TYPE, f.RECEIVER, f.DST_IP, f.DST_IP6, f.SENDER, f.SRC_IP, f.SRC_IP6
_TRANSPORT = f.PROTOCOL, f.DST_PORT, f.SRC_PORT
_NODES_PER_RULE, _FEWEST_NODES, _MOST_NODES = 1024, 2**23, 2**27


def packet_sets(survey: Survey, settings: Settings) -> Sets:
    """Add every other formula that will be needed to `survey.layout` first."""
    survey.layout.add(f.WELL_FORMED, f.IS_IP, f.IS_IPV4, f.IS_IPV6)
    survey.layout.bitwise(*survey.first_choices)
    order = dict.fromkeys((*survey.first_choices, *_FIRST, *survey.scratch, *_ADDRESSES, *_TRANSPORT, *f.FIELDS))
    capacity = min(max(survey.size * _NODES_PER_RULE, _FEWEST_NODES), _MOST_NODES if survey.size > 10**6 else 2**25)
    if settings.engine == "auto":
        sets = Sets(survey.layout, (), capacity)
    else:
        from ppl_solvers.solved import SolvedSets

        sets = SolvedSets(survey.layout, (), capacity, new_solver(settings.engine), settings.deadline)
    for var in order:
        if var in survey.written and var in f.FIELDS:
            sets.levels(as_sent(sets, var))
        sets.levels(var)
    return sets


def as_sent(sets: Sets, var: Var) -> Var:
    """Holds the field's first value however it is rewritten. It stands next to the field, as the two are often tied."""
    return sets.twin(var, "sent")
