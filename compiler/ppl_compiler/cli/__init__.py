"""Arguments and exit codes. Each command is a module here, with `add_arguments`, `run` and `EXAMPLES`."""

import gc
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn

from ppl_compiler.api.calls import GC_THRESHOLDS

BAD_INPUT, UNDECIDED, INTERRUPTED, PIPE_CLOSED = 2, 3, 130, 141


def main() -> NoReturn:
    """The whole process. What is tuned here would be impolite in a library."""
    gc.set_threshold(*GC_THRESHOLDS)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # unlike Python's own handler, this also stops native code
    for name, mode in ("stdin", "r"), ("stdout", "w"), ("stderr", "w"):
        if getattr(sys, name) is None:  # it was closed, as by 2>&-
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    code = run(sys.argv[1:], own_process=True)
    with suppress(OSError):
        sys.stderr.flush()
    os._exit(code)  # freeing a large model object by object takes a noticeable time


def run(argv: Sequence[str], own_process: bool = False) -> int:
    """Runs one command line and gives its exit code."""
    from ppl_compiler.cli import commands, output, watchdog
    from ppl_compiler.model.source import BadInput, Problem
    from ppl_solvers.budget import Undecided

    format = "text"
    try:
        try:
            command, args = commands.parse(argv)
            format = getattr(args, "format", format)
            timeout = getattr(args, "timeout", None)
            if own_process and (timeout or hasattr(command, "WRITES_A_FOLDER")):
                watchdog.start(timeout, format)
            code: int = command.run(args)
            return code
        finally:
            watchdog.stop()
            sys.stdout.flush()
    except SystemExit as stop:
        return stop.code if isinstance(stop.code, int) else 0 if stop.code is None else BAD_INPUT
    except BadInput as error:
        output.show_problems(error.problems)
        return BAD_INPUT
    except (Undecided, MemoryError) as limit:
        watchdog.show_undecided(str(limit) or "the memory ran out", format)
        return UNDECIDED
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        return PIPE_CLOSED
    except Exception as error:
        if os.environ.get("PPL_TRACEBACK"):
            raise
        if "keyboard interrupt" in str(error):  # PySAT takes the signal while it solves
            return INTERRUPTED
        if isinstance(error, OSError):
            problem = Problem(None, str(error))
        else:
            hint = "please report it with the input; PPL_TRACEBACK=1 shows where it happened"
            problem = Problem(None, f"a fault in ppl-compile itself: {type(error).__name__}: {error}", hint)
        output.show_problems([problem])
        return BAD_INPUT
