"""Serves an editor by the Language Server Protocol, on standard input and output. The editor starts it."""

from argparse import ArgumentParser, Namespace

from ppl_compiler.api.extras import needs_extra

EXAMPLES = """
ppl-compile lsp
"""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--stdio", action="store_true", help="changes nothing; some editors pass it")


def run(args: Namespace) -> int:
    with needs_extra("lsp"):
        from ppl_compiler.lsp.server import serve
    serve()
    return 0
