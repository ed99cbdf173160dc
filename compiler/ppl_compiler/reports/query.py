"""The answers of `query`, as text and JSON."""

from ppl_compiler.model.answers import Answer, Flows, Pairs, Verdict
from ppl_compiler.reports.json import witness_json
from ppl_compiler.reports.style import Style, counted, printable
from ppl_compiler.reports.text import witness_lines


def answer_json(answer: Answer) -> dict[str, object]:
    body: dict[str, object]
    match answer:
        case Flows(flows):
            body = {"flows": [flow._asdict() | {"witness": witness_json(flow.witness)} for flow in flows]}
        case Pairs(reaches):
            body = {"reaches": reaches}
        case Verdict(holds, witness):
            body = {"holds": holds} | ({"witness": witness_json(witness)} if witness else {})
    return body | {"complete": not answer.limits} | ({"limits": answer.limits} if answer.limits else {})


def answer_text(answer: Answer, style: Style) -> str:
    lines = []
    match answer:
        case Flows(flows):
            for path, sent, received, witness in flows:
                lines += [style("strong", " -> ".join(dict.fromkeys((witness.start, *path, witness.end))))]
                arrives = "the same" if received == sent else received
                lines += [printable(f"  sent:     {sent}"), printable(f"  received: {arrives}")]
                lines += [*witness_lines(witness, style), ""]
            nothing = "No flow is found so far." if answer.limits else "Nothing gets through."
            lines.append(counted(len(flows), "flow") if flows else nothing)
        case Pairs(reaches):
            lines += [printable(f"{start} reaches {', '.join(ends) or 'nothing'}") for start, ends in reaches.items()]
        case Verdict(holds, witness):
            lines.append({True: "It holds.", False: "It does not hold.", None: "It is undecided."}[holds])
            lines += witness_lines(witness, style) if witness else []
    return "\n".join(lines + [style("warning", "incomplete") + printable(f": {limit}") for limit in answer.limits])
