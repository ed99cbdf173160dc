"""`query --all-pairs` in shards: one place reaches another if it does so in any shard."""

from collections.abc import Callable, Sequence
from functools import partial

from ppl_compiler.cluster.shard import Loader, narrowed, outline
from ppl_compiler.cluster.workers import Driver
from ppl_compiler.model.answers import Pairs
from ppl_compiler.model.document import Document
from ppl_compiler.model.network import Network
from ppl_compiler.model.settings import Settings
from ppl_compiler.model.tables import RuleSet
from ppl_solvers.ranges import Ranges

Question = Callable[[Document | RuleSet | Network, Settings], Pairs]


def all_pairs(driver: Driver, shards: Sequence[Ranges], ask: Question) -> Pairs:
    if len(shards) > 1:
        outlines, parts = zip(*driver.run([partial(_part, ask, traffic) for traffic in shards]), strict=True)
        if len(set(outlines)) == 1:
            return _joined(parts)
    whole: Pairs = driver.run([partial(_whole, ask)])[0]
    return whole


def _joined(parts: Sequence[Pairs]) -> Pairs:
    order = {name: index for index, name in enumerate(parts[0].reaches)}
    reaches = {
        name: sorted({end for part in parts for end in part.reaches[name]}, key=order.__getitem__) for name in order
    }
    return Pairs(reaches, tuple(dict.fromkeys(limit for part in parts for limit in part.limits)))


def _part(ask: Question, traffic: Ranges, loader: Loader, settings: Settings) -> tuple[int, Pairs]:
    document = loader.shard(traffic)
    return outline(document), ask(narrowed(document, traffic), settings)


def _whole(ask: Question, loader: Loader, settings: Settings) -> Pairs:
    return ask(loader.whole(), settings)
