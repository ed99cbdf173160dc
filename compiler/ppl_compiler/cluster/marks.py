"""What a driver must read of an input itself."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ppl_compiler.model.document import Document
    from ppl_compiler.model.source import Source
    from ppl_compiler.model.tables import RuleSet


def marked_sources(model: Document | RuleSet) -> list[Source]:
    """The files that may hold ignore comments."""
    included = (source for rules in getattr(model, "rule_sets", ()) for source in rules.sources)
    sources = model.source, *model.sources, *included
    return [source for source in sources if "ppl:" in source.text or "PPL:" in source.text]
