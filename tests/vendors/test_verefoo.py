import pytest

from ppl_compiler.model.source import BadInput
from tests.vendors.reading import read, run

A, B, C = "10.0.0.1", "10.0.0.2", "10.0.0.3"


def chain_of_three(kind="FORWARDER", inside="", graph="", more="", condition=""):
    return read(
        f"""<NFV><graphs><graph id="0" {graph}>
        <node name="{A}" functional_type="WEBCLIENT"><neighbour name="{B}"/></node>
        <node name="{B}" functional_type="{kind}"><neighbour name="{A}"/><neighbour name="{C}"/>{inside}</node>
        <node name="{C}" functional_type="WEBSERVER"><neighbour name="{B}"/></node>
        </graph></graphs>{more}<PropertyDefinition>
        <Property graph="0" name="IsolationProperty" src="{A}" dst="{C}" {condition}/></PropertyDefinition></NFV>""",
        "verefoo",
    )


@pytest.mark.parametrize(("kind", "required"), [("forced", [False, True]), ("forbidden", [False])])
def test_each_link_of_a_service_graph_is_a_place_for_a_firewall(kind, required):
    constraint = f'<AllocationConstraint type="{kind}" nodeA="{C}" nodeB="{B}"/>'
    path = "".join(f'<pathNode name="{name}"/>' for name in (A, B, C))
    more = f"<Constraints><AllocationConstraints>{constraint}</AllocationConstraints></Constraints>"
    more += f"<NetworkForwardingPaths><Path>{path}</Path></NetworkForwardingPaths>"
    document = chain_of_three(graph='serviceGraph="true"', more=more)
    assert [place.required for place in document.checkpoints.values()] == required
    assert f'<"{A}", "{A}_{B}", "{B}", ' in document.translation.text


@pytest.mark.parametrize(
    ("default", "rule", "verdicts"),
    [
        ('defaultAction="DENY"', "<protocol>OTHER</protocol>", [False, True]),
        ('defaultAction="ALLOW"', "<protocol>TCP</protocol>", [False, True]),
        ("", "", [False, False]),
    ],
)
def test_a_rule_without_an_action_is_an_exception_to_the_default_or_denies(default, rule, verdicts):
    rule = f"<elements><source>*</source><destination>*</destination>{rule}</elements>"
    document = chain_of_three("FIREWALL", f"<configuration><firewall {default}>{rule}</firewall></configuration>")
    (program,) = document.rule_sets[0].lists.values()
    assert [run(program, protocol=protocol) for protocol in ("tcp", "gre")] == verdicts


def test_a_condition_on_the_body_is_refused():
    with pytest.raises(BadInput, match="cannot enforce a condition on the body"):
        chain_of_three(condition='body="secret"')
