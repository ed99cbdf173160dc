import gc

import pytest

from ppl_compiler.api import spreading
from ppl_compiler.cluster.workers import Processes


@pytest.fixture
def always_split(monkeypatch):
    monkeypatch.setattr(spreading, "FEWEST_BYTES", 0)


@pytest.fixture
def rounds(monkeypatch, always_split):
    """Runs the tasks of `--jobs` in this process, which is quicker. Holds how many each round had."""
    counts, thresholds = [], gc.get_threshold()

    def run(_, calls):
        counts.append(len(calls))
        return [call() for call in calls]

    monkeypatch.setattr(Processes, "run", run)
    monkeypatch.setattr(gc, "collect", lambda: 0)
    yield counts
    gc.set_threshold(*thresholds)
