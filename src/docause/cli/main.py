"""The `docause` command: its subcommands, and how a failure becomes a message and a status."""

import errno
import gc
import logging
import os
import sys
from collections.abc import Callable, Sequence

from cyclopts import App, CycloptsError, Parameter

from docause.base.errors import InputError
from docause.cli import check, explain, files, review, verbs
from docause.cli.precompiling import share_compiling
from docause.cli.site import site
from docause.cli.stopping import stop, watch_for_interrupt
from docause.cli.study import study
from docause.cli.terminal import prepare_streams, tell

app = App(
    name="docause",
    help="From a table to a causal answer: learn the graph, plan an experiment, ask what if.",
    help_format="plaintext",
    default_parameter=Parameter(
        negative=False, show_default=False, json_list=False, json_dict=False
    ),
    result_action="return_none",
    exit_on_error=False,
    print_error=False,
    suppress_keyboard_interrupt=False,
)
_COMMANDS: tuple[Callable[..., None], ...] = (
    verbs.demo,
    verbs.learn,
    verbs.plan,
    review.review,
    verbs.ask,
    explain.explain,
    check.check,
    verbs.report,
    files.simulate,
    files.convert,
    files.describe,
)
for _place, _command in enumerate(_COMMANDS):
    app.command(_command, sort_key=_place)
app.command(study)
app.command(site)

_USERS_FAULT = (errno.ENOENT, errno.EACCES, errno.ENOTDIR, errno.ENAMETOOLONG, errno.EROFS)


def run(arguments: Sequence[str]) -> int:
    """Run one command. The status is 0 for a result, 2 for bad input or usage, and else 1."""
    try:
        app(list(arguments))
    except (InputError, CycloptsError) as error:
        tell([str(error).strip()], "error")
        return 2
    except BrokenPipeError:
        raise
    except OSError as error:
        tell([f"{error.filename}: {error.strerror}" if error.filename else str(error)], "error")
        return 2 if error.errno in _USERS_FAULT else 1
    except MemoryError:
        tell(["there is not enough memory for this"], "error")
        return 1
    except Exception as error:
        if os.environ.get("DOCAUSE_TRACEBACK"):
            raise
        cause = f"{type(error).__name__}: {error}"
        tell([f"docause failed ({cause}); DOCAUSE_TRACEBACK=1 shows where"], "error")
        return 1
    return 0


def main() -> None:
    """The entry point."""
    prepare_streams()
    if not os.environ.get("DOCAUSE_TRACEBACK"):
        logging.disable()  # libraries, above all Dask, log tracebacks of what we report in a line
    watch_for_interrupt()
    share_compiling()
    gc.set_threshold(500_000)  # imports make many objects that last, and no garbage
    try:
        sys.exit(run(sys.argv[1:]))
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os._exit(0)
    except KeyboardInterrupt:
        stop()
    finally:
        gc.freeze()  # or the last collection would take a fifth of a short command
