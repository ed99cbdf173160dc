"""Follow a packet through a network or a firewall, hop by hop."""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from ppl_compiler.api.inputs import load
from ppl_compiler.api.trace import PacketTracer, trace
from ppl_compiler.cli.options import add_options, keywords_of
from ppl_compiler.cli.output import show, style
from ppl_compiler.cli.settings import add_settings_options, fill_from_settings
from ppl_compiler.model.source import BadInput, BadValue, Source, Span, problem_at
from ppl_compiler.model.trace import Traced
from ppl_compiler.readers.lines import content_lines
from ppl_compiler.reports.trace import trace_json, trace_text
from ppl_solvers.budget import Deadline

EXAMPLES = """\
ppl-compile trace network.ppl --from A --packet "dst_ip=10.0.2.12, protocol=tcp, dst_port=80"
ppl-compile trace rules.v4 --chain INPUT --packet "in_iface=eth0, src_ip=192.0.2.7, dst_port=22"
"""
_LINE_HINT = 'write one object a line, such as {"from": "A", "packet": {"dst_ip": "10.0.2.12"}}'


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE")
    packets = parser.add_mutually_exclusive_group(required=True)
    packets.add_argument("--packet", metavar="FIELDS", help="those left out are as in an ordinary new TCP connection")
    packets.add_argument("--packets", metavar="FILE", help="one JSON object a line; prints one result a line")
    parser.add_argument("--from", dest="start", metavar="PLACE", help="a host, a router, or node:port")
    parser.add_argument("--chain", metavar="NAME", help="for a firewall by itself: the chain or access list")
    add_options(parser, "format", "timeout", "ipset", "input-format")
    add_settings_options(parser)


def run(args: Namespace) -> int:
    fill_from_settings(args, [args.file], "ipsets")
    if args.packets is None:
        results = [trace(args.file, args.packet, **keywords_of(trace, args))]
    else:
        results = list(_trace_lines(args))
    if args.format == "text" and args.packets is None:
        show(trace_text(results[0], style()))
    else:
        show("\n".join(json.dumps({"version": 1, **trace_json(traced)}) for traced in results))
    return 0 if all(traced.complete for traced in results) else 3


def _trace_lines(args: Namespace) -> Iterator[Traced]:
    tracer = PacketTracer(load(args.file, args.input_format, args.ipsets), Deadline(args.timeout))
    source = Source.read(args.packets)
    for number, line in content_lines(source):
        try:
            request = json.loads(line)
            if not isinstance(request, dict) or not isinstance(request.get("packet"), dict | str):
                raise BadValue("this line has no packet")
            start, chain = request.get("from") or args.start, request.get("chain") or args.chain
            yield tracer.trace(request["packet"], start and str(start), chain and str(chain))
        except (ValueError, RecursionError) as error:
            problem = problem_at(Span(source, number), error if isinstance(error, ValueError) else BadValue("too deep"))
            raise BadInput(problem._replace(hint=problem.hint or _LINE_HINT)) from None
