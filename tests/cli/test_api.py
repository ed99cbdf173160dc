"""What a program that calls the package may rely on."""

import gc
import pickle
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import ppl_compiler
from ppl_compiler import readers
from tests.cli.inputs import CONFLICT, SHADOWED


@pytest.fixture
def endless_reading(write, monkeypatch):
    def read(*_):
        for _ in range(6000):
            time.sleep(0.01)
        pytest.fail("the reader was not stopped")

    write("r.txt", SHADOWED)
    monkeypatch.setattr(readers, "read", read)


def test_a_check_that_is_stopped_while_reading_gives_an_incomplete_report(endless_reading):
    with ThreadPoolExecutor() as threads:
        in_thread = threads.submit(ppl_compiler.check, "r.txt", timeout=0.05)
        for report in ppl_compiler.check("r.txt", timeout=0.05), in_thread.result():
            assert (report.limits, report.exit_code()) == (("the time limit was reached",), 3)


def test_a_function_without_a_partial_answer_raises(endless_reading):
    with pytest.raises(ppl_compiler.Undecided, match="time limit"):
        ppl_compiler.trace("r.txt", "tcp", timeout=0.05)


def test_a_check_that_ran_out_of_time_replaces_no_baseline(endless_reading, write):
    write("known.json", "as it was")
    with pytest.raises(ppl_compiler.Undecided, match="not written"):
        ppl_compiler.check("r.txt", timeout=1e-9, write_baseline="known.json")
    assert Path("known.json").read_text() == "as it was"


def test_a_call_leaves_the_process_as_it_was(write):
    def state():
        return gc.get_threshold(), signal.getsignal(signal.SIGALRM), signal.getitimer(signal.ITIMER_REAL)

    write("p.ppl", CONFLICT)
    before = state()
    assert ppl_compiler.check("p.ppl", timeout=60).exit_code() == 1
    assert state() == before


def test_every_name_is_typed_and_can_go_to_another_process():
    declared = Path(ppl_compiler.__file__).read_text()
    for name in dir(ppl_compiler):
        assert f"import {name} as {name}\n" in declared
    assert pickle.loads(pickle.dumps(ppl_compiler.check)) is ppl_compiler.check


@pytest.mark.parametrize(("tags", "outcome"), [("vlan=5", "delivered"), ("vlan=5, vlan_tci_2=0x1006", "black-hole")])
def test_a_switch_does_not_see_ip_behind_a_second_tag_that_the_sender_pushed(write, tags, outcome):
    write("s.flows", "ip,actions=2\n")
    assert [path.outcome for path in ppl_compiler.trace("s.flows", tags, start="1").outcomes] == [outcome]
