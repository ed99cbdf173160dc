"""Checks that another domain carries traffic as agreed, from a signed reply that holds only that traffic."""

import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace

from ppl_compiler.cli.options import add_options, add_report_options, keywords_of, seconds
from ppl_compiler.cli.output import show, show_json, show_report
from ppl_compiler.reports.style import counted, printable

EXAMPLES = """
ppl-compile audit keygen a
ppl-compile audit request origin.ppl --key a.key --out request.json
ppl-compile audit respond request.json foreign.ppl --key b.key --trust a.pub --agreed "dst_ip == DB" --out reply.json
ppl-compile audit verify reply.json origin.ppl --request request.json --trust b.pub
"""
_REQUIRED = {
    "key": {"metavar": "FILE", "help": "this domain's private key"},
    "trust": {"metavar": "FILE", "action": "append", "help": "the other domain's public key; may be repeated"},
    "agreed": {"metavar": "PREDICATE", "help": "the traffic that the origin may ask about"},
    "request": {"metavar": "FILE", "help": "the request that the reply answers"},
    "out": {"metavar": "FILE", "help": "where to write the message"},
}


def add_arguments(parser: ArgumentParser) -> None:
    steps = parser.add_subparsers(dest="step", required=True, metavar="STEP")

    def step(name: str, job: str, operands: str, required: str = "") -> ArgumentParser:
        sub = steps.add_parser(name, help=job, description=job, allow_abbrev=False)
        for operand in operands.split():
            sub.add_argument(operand, metavar=operand.upper())
        for option in required.split():
            sub.add_argument(f"--{option}", required=True, **_REQUIRED[option])
        add_report_options(sub) if name == "verify" else add_options(sub, "format")
        return sub

    step("keygen", "write NAME.key and NAME.pub", "name")
    request = step("request", "ask about the traffic of the policies", "policies", "key out")
    request.add_argument("--expires-in", type=seconds, default=86400, metavar="SECONDS", help="(default: a day)")
    respond = step("respond", "answer a request", "request network", "key trust agreed out")
    verify = step("verify", "check the policies against a reply", "reply policies", "request trust")
    add_options(verify, "select", "ignore", "engine", "at")
    for sub in request, verify:
        sub.add_argument("--own", action="append", default=[], metavar="NODE,...", help="own nodes that have no table")
    for sub in request, respond, verify:
        add_options(sub, "timeout")
    serve = step("serve", "answer requests over HTTP", "network", "key trust agreed")
    serve.add_argument(
        "--listen", type=_address, default="8642", metavar="[HOST:]PORT", help="(default: 127.0.0.1:8642)"
    )
    send = step("send", "post a request to `audit serve`, and save the reply", "request url", "out")
    for sub, default in (serve, 60), (send, 180):
        text = f"the time for one request (default: {default})"
        sub.add_argument("--timeout", dest="seconds", type=seconds, default=default, metavar="SECONDS", help=text)


def _address(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    if not (port.isascii() and port.isdigit() and len(port) < 6 and int(port) < 2**16):
        raise ArgumentTypeError(f"{text} is not a port, or a host and a port")
    return host.strip("[]") or "127.0.0.1", int(port)


def run(args: Namespace) -> int:
    from ppl_compiler.api import audit

    def tell(text: str, **answer: object) -> None:
        show_json(answer) if args.format == "json" else show(printable(text))

    match args.step:
        case "keygen":
            private, public = audit.audit_keygen(args.name)
            tell(
                f"Wrote {private}, to keep secret, and {public}, to give to the other domain.", key=private, pub=public
            )
        case "request":
            audit.audit_request(args.policies, **keywords_of(audit.audit_request, args))
            tell(f"Wrote {args.out}.", out=args.out)
        case "respond":
            shown = audit.audit_respond(args.request, args.network, **keywords_of(audit.audit_respond, args))
            counts = counted(len(shown.devices), "node"), counted(shown.links, "link"), f"{shown.entries:,}"
            text = "Wrote {}: {}, {}, entries: {}.".format(args.out, *counts)
            rest = "" if shown.whole else " The request also asks about traffic that is not agreed, which is left out."
            tell(text + rest, out=args.out, **shown._asdict())
        case "send":
            audit.audit_send(args.request, args.url, out=args.out, timeout=args.seconds)
            tell(f"Wrote {args.out}.", out=args.out)
        case "serve":
            host, port = args.listen
            given = keywords_of(audit.audit_serve, args)
            with audit.audit_serve(args.network, host=host, port=port, timeout=args.seconds, **given) as server:
                tell(f"Listening on {server.url}", url=server.url)
                sys.stdout.flush()
                server.serve_forever()
        case _:
            given = keywords_of(audit.audit_verify, args)
            return show_report(audit.audit_verify(args.reply, args.policies, **given), args)
    return 0
