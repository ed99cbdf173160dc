from itertools import pairwise

import networkx
import pytest

from ppl_compiler import check_resilience
from tests.resilience.networks import HOSTS, Sample


def fault_of(finding):
    if finding.code != "loop":
        return finding.subjects[0].id
    places = [(hop.node, hop.in_port) for hop in finding.witness.hops]
    return frozenset(pairwise(node for node, _ in places[places.index(places[-1]) :]))


def compare(seed, of, most, folder):
    sample, path = Sample(seed), folder / "network.ppl"
    path.write_text(sample.text())
    report = check_resilience(path, failures=most, of=of, ignore=["fragile-policy"])
    expected = sample.opened(of, most)
    found = {fault_of(finding): frozenset(finding.details["failures"]) for finding in report.findings}
    assert report.complete and all("with nothing down" in item.reason for item in report.unchecked if item.undecided)
    assert len(found) == len(report.findings)
    assert found.keys() == expected.keys()
    assert all(failed in expected[fault] for fault, failed in found.items())
    return found


@pytest.mark.parametrize(("of", "most", "seeds"), [("links", 2, range(6)), ("nodes", 2, range(9)), ("links", 3, [9])])
def test_devices_fail_as_trying_every_set_says(of, most, seeds, tmp_path):
    found = [item for seed in seeds for item in compare(seed, of, most, tmp_path).items()]
    assert any(len(failed) > 1 for _, failed in found)


@pytest.mark.parametrize("of", ["links", "nodes"])
@pytest.mark.parametrize("seed", range(4))
def test_nodes_without_tables_fail_where_the_graph_is_cut(seed, of, tmp_path):
    sample, path = Sample(seed), tmp_path / "network.ppl"
    links = {f"l{index}": (f"n{a}", f"n{b}") for index, (a, b) in enumerate(sample.links) if index >= HOSTS}
    lines = [f"define host h{host} 10.{host}.0.0/16 at n{host};" for host in range(HOSTS)]
    lines += [f"define node n{node};" for node in range(HOSTS, sample.size)]
    lines += [f"define link {name} <{a}, {b}>;" for name, (a, b) in links.items()]
    lines += ["define firewall idle {", "any any any any any accept", "} at n3;"]
    lines += [f"go{a}{b} ops {{<n{a},*,n{b}>}} {{dst_ip in h{b}}} {{*}} {{permit}}" for a, b in sample.demands]
    path.write_text("\n".join(lines))

    def cuts(policy, failed):
        graph = networkx.Graph([ends for name, ends in links.items() if failed.isdisjoint({name, *ends})])
        a, b = (f"n{digit}" for digit in policy[2:])
        return failed.isdisjoint({a, b}) and not (a in graph and b in graph and networkx.has_path(graph, a, b))

    expected = {}
    for policy in (f"go{a}{b}" for a, b in sample.demands):
        if sizes := [len(failed) for failed in sample.failure_sets(of, 3) if cuts(policy, failed)]:
            expected |= {(policy, code): min(sizes) for code in ("fragile-policy", "policy-violation")}
    report = check_resilience(path, failures=3, of=of)
    assert report.complete
    assert {(f.subjects[0].id, f.code): len(f.details["failures"]) for f in report.findings} == expected
    assert all(cuts(f.subjects[0].id, frozenset(f.details["failures"])) for f in report.findings)
