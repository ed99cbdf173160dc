"""Accept or reject each update to a network: from a stream, or as a proxy between switches and their controller."""

import codecs
import gc
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterator
from contextlib import ExitStack
from io import TextIOWrapper
from typing import Any, TextIO

from ppl_compiler.api.extras import needs_extra
from ppl_compiler.api.guard import SECONDS, Guard, Verdict
from ppl_compiler.cli.options import add_options, keywords_of, seconds
from ppl_compiler.cli.output import show
from ppl_compiler.model.source import BadInput, Problem
from ppl_compiler.reports.guard import event_line, existing_text, verdict_line

EXAMPLES = """\
ppl-compile guard network.ppl --updates changes.jsonl
ppl-compile guard network.ppl --listen 6653 --controller 127.0.0.1:6633
ppl-compile guard network.ppl      # only the faults that are already there, and what to remove
"""
MAX_LINE_LENGTH = 2**26
_SECONDS_AT_START = 1.0
"""For the entries to remove, as the stream is waiting."""
_TOO_LONG = Verdict(False, error=f"the line is over the limit of {MAX_LINE_LENGTH} characters")
_PROXY_ONLY = "controller", "datapath", "monitor", "enforce", "log", "poll", "certificate", "private_key", "ca_cert"


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE")
    add("--updates", metavar="FILE", help="one JSON object a line, each answered on one line; - is standard input")
    limit = f"reject an update that takes longer to decide (default: {SECONDS:g})"
    add("--timeout", dest="seconds", type=seconds, default=SECONDS, metavar="SECONDS", help=limit)
    add("--skip-existing", action="store_true", help="do not look for the faults that the file already has")
    add_options(parser, "select", "ignore", "format", "engine", "at", "ipset", "input-format")
    add = parser.add_argument_group("the OpenFlow proxy").add_argument
    add("--listen", metavar="ADDR", help="for the switches: PORT on loopback, HOST:PORT or ssl:HOST:PORT")
    add("--controller", metavar="ADDR", help="in the same form")
    add("--datapath", action="append", type=_datapath, metavar="ID=NODE", help="the node of a switch; may be repeated")
    add("--monitor", action="store_true", help="only report: pass every change on")
    add("--enforce", action="store_true", help="remove the flows behind old faults and those of a new firewall rule")
    add("--log", metavar="FILE", help="gets a command that puts back each removed flow (default: standard error)")
    add("--poll", type=seconds, metavar="SECONDS", help="how often to read the tables again (default: 30)")
    add("--certificate", metavar="FILE", help="the guard's own, for TLS")
    add("--private-key", metavar="FILE", help="the key of that certificate")
    add("--ca-cert", metavar="FILE", help="the authority that must have signed each peer's certificate")


def run(args: Namespace) -> int:
    _check_usage(args)
    with ExitStack() as files:
        updates = files.enter_context(_open(args.updates, "rb")) if args.updates else None
        guard = Guard(args.file, timeout=args.seconds, **keywords_of(Guard, args))
        guard.updates.path = "<stdin>" if args.updates == "-" else args.updates
        gc.freeze()  # the model stays, so the collector need not look through it again
        files.callback(gc.unfreeze)
        if args.listen:
            log = files.enter_context(_open(args.log, "a")) if args.log else sys.stderr
            return _proxy(guard, args, updates, log)
        if not updates:
            return _show_existing(guard.existing(), args.format)
        if not args.skip_existing:
            sys.stderr.write(existing_text(guard.existing(min(args.seconds, _SECONDS_AT_START))))
        for number, line in _lines(updates):
            _print(verdict_line(_TOO_LONG if line is None else guard.update(line, number)))
    return 0


def _show_existing(verdict: Verdict, format: str) -> int:
    show(
        verdict_line(verdict) if format == "json" else existing_text(verdict) or "No faults that would block an update."
    )
    return 1 if verdict.findings else 3 if verdict.undecided else 0


def _check_usage(args: Namespace) -> None:
    given = [f"--{name.replace('_', '-')}" for name in _PROXY_ONLY if vars(args)[name]]
    tls = any(address and address.lower().startswith(("ssl:", "tls:")) for address in (args.listen, args.controller))
    for wrong, message, hint in (
        (given and not args.listen, f"{given and given[0]} is for the proxy", "add --listen ADDR"),
        (args.listen and not args.controller, "the proxy has no controller", "add --controller ADDR"),
        (args.monitor and args.enforce, "--monitor changes nothing, but --enforce would", "leave one out"),
        (args.file == "-" == args.updates, "the network and the updates both come from -", "name a file for one"),
        (args.certificate and not tls, "no address asks for TLS", "write it as ssl:HOST:PORT"),
    ):
        if wrong:
            raise BadInput(Problem(None, message, hint))


def _proxy(guard: Guard, args: Namespace, updates: Any, log: TextIO) -> int:
    import asyncio
    import threading

    with needs_extra("guard"):
        from ppl_compiler.guard.openflow.addresses import Credentials, parse_address
        from ppl_compiler.guard.openflow.proxy import Options, Proxy

    credentials = Credentials(args.certificate, args.private_key, args.ca_cert)
    addresses = parse_address(args.listen), parse_address(args.controller)
    options = Options(*addresses, credentials, dict(args.datapath or ()), args.monitor, log if args.enforce else None)
    options = options._replace(poll=args.poll or options.poll)
    proxy = Proxy(guard.updates, options, lambda *event, **details: _print(event_line(*event, **details)))
    guard.updates.events_only = True

    def follow(loop: asyncio.AbstractEventLoop) -> None:
        for number, line in _lines(updates) if updates else ():
            decide = lambda: _TOO_LONG if line is None else guard.update(line, number)  # noqa: B023, E731
            asyncio.run_coroutine_threadsafe(proxy.order(decide), loop).result()

    asyncio.run(
        proxy.serve(lambda: threading.Thread(target=follow, args=[asyncio.get_running_loop()], daemon=True).start())
    )
    return 0


def _lines(file: Any) -> Iterator[tuple[int, str | None]]:
    """Each line that is not blank, as soon as it has come. None stands for one that is too long."""
    wide = file.peek(2)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    text, number = TextIOWrapper(file, "utf-16" if wide else "utf-8-sig", "replace", newline="\n"), 0
    while line := text.readline(MAX_LINE_LENGTH):
        number += 1
        if len(line) == MAX_LINE_LENGTH:
            while line and not line.endswith("\n"):
                line = text.readline(MAX_LINE_LENGTH)
            yield number, None
        elif not line.isspace():
            yield number, line


def _open(path: str, mode: str) -> Any:
    try:
        return open(sys.stdin.fileno(), mode, closefd=False) if path == "-" and mode == "rb" else open(path, mode)
    except OSError as error:
        raise BadInput(Problem(None, f"cannot open {path}: {error.strerror}", "check the path")) from None


def _print(line: str) -> None:
    sys.stdout.write(line + "\n")
    sys.stdout.flush()


def _datapath(text: str) -> tuple[int, str]:
    """As `ovs-ofctl show` and controllers print an id, or a plain number."""
    id, _, node = text.partition("=")
    digits = id.lower().removeprefix("of:").replace(":", "")
    try:
        if node:
            return int(digits, 16 if len(digits) == 16 or digits.startswith("0x") else 10), node
    except ValueError:
        pass
    raise ArgumentTypeError(f"{text} is not a datapath id and a node, such as 0x2a=core or 000000000000002a=core")
