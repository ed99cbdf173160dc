"""Classes, sequences, users, groups, and their ties to headers."""

from ppl_compiler.model.fields import FIELDS
from ppl_compiler.model.source import Span
from ppl_compiler.model.vocabulary import OTHER, USER
from ppl_compiler.readers.ppl.comparisons import BUILT_IN, members
from ppl_compiler.readers.ppl.names import Category, Declared, Names, Scope, each
from ppl_compiler.readers.ppl.predicates import predicate
from ppl_compiler.readers.ppl.syntax import Statement, Tree, Word, bad, first_word
from ppl_solvers.formula import FALSE, Formula, Var, all_of, any_of, negate, variables
from ppl_solvers.ranges import Range


def define_category(names: Names, statement: Statement) -> None:
    name, *trees = statement.parts
    if name.key in BUILT_IN:
        raise bad(name, f"{name.name} is built in", "choose another name")
    labels: Scope[Range] = Scope(names, f"value of {name.name}", f"add … to the definition of {name.name}")
    innermost: list[str] = []

    def add(label: Tree) -> None:
        word, *inner = label.children
        declared, first = labels.declare(word, "value"), len(innermost)
        if inner:
            each(add, inner)
        else:
            innermost.append(word.name)
        labels.declared[word.key] = declared._replace(body=(first, len(innermost) - 1))

    try:
        each(add, trees)
    finally:
        labels.declared = {key: label for key, label in labels.declared.items() if label.body}
        var = Var(name.name, max(len(innermost).bit_length(), 1))  # with room for `other`
        ordered = statement.kind == "sequence"
        names.categories.declare(name, "sequence" if ordered else "class", Category(var, ordered, labels))
        names.document.vocabulary.labels[var] = tuple(innermost)


def define_users(names: Names, statements: list[Statement]) -> None:
    """Every member of a group that is no group is a user, and there is always one other user."""
    users: list[str] = []

    def add(_: Names, word: Word) -> None:
        if word.key == OTHER:
            raise bad(word, f"{word.name} stands for any user who is not declared", "choose another name")
        if word not in names.people:
            names.people.declare(word, "user", len(users))
            users.append(word.name)

    for statement in statements:
        for word in statement.parts[-1].children:
            names.attempt(add, word)
    names.people.declared.setdefault(OTHER, Declared(OTHER, "user", Span(names.document.source, 1), len(users)))
    names.document.vocabulary.labels[USER] = (*users, OTHER)


def define_ties(names: Names, statements: list[Statement]) -> None:
    """The tie of a group or outer value is for those members that have no narrower one."""
    written: dict[Var, dict[frozenset[int], tuple[Word, Formula]]] = {}

    def add(_: Names, subject: Word, word: Word, tree: Tree) -> None:
        if subject.key in ("user", "group"):
            var, values = USER, members(names, word)
        elif subject.key in BUILT_IN:
            raise bad(subject, f"{subject.name} cannot be tied to headers", "name a class, sequence, user or group")
        else:
            category: Category = names.categories.find(subject, ("user", "group")).body
            first, last = category.labels.find(word).body
            var, values = category.var, frozenset(range(first, last + 1))
        if word.key == OTHER:
            raise bad(word, f"{word.name} is the traffic that is tied to nothing else", "remove this definition")
        headers = predicate(names, tree)
        if variables(headers) - FIELDS.keys():
            raise bad(first_word(tree), "a tie can name only header fields", "move the rest into the policies")
        earlier = written.setdefault(var, {}).get(values, (word, FALSE))[1]
        written[var][values] = word, any_of(earlier, headers)

    for statement in statements:
        names.attempt(add, *statement.parts)
    for var, ties in written.items():
        names.attempt(_tie, var, ties)


def _tie(names: Names, var: Var, ties: dict[frozenset[int], tuple[Word, Formula]]) -> None:
    vocabulary = names.document.vocabulary
    for values, (word, headers) in ties.items():
        if len(values) == 1:
            vocabulary.ties.setdefault(var, {})[min(values)] = headers
            continue
        narrower = [inner for inner in ties if inner < values]
        if not (rest := values.difference(*narrower)):
            raise bad(word, f"every member of {word.name} has a tie of its own", "remove this definition")
        own = all_of(headers, negate(any_of(*(ties[inner][1] for inner in narrower))))
        vocabulary.shared_ties.setdefault(var, {})[tuple(sorted(rest))] = own
    count = len(vocabulary.labels[var])
    if var != USER and len(frozenset().union(*ties)) == count:
        declared = names.categories.declared[var.name.lower()]
        if OTHER in declared.body.labels.declared:
            word = next(iter(ties.values()))[0]
            raise bad(word, f"{OTHER} is needed for the traffic that is tied to nothing", f"rename {var.name}'s value")
        declared.body.labels.declared[OTHER] = Declared(OTHER, "value", declared.span, (count, count))
        vocabulary.labels[var] += (OTHER,)
