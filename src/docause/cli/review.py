"""The command that asks which variables come first, and writes the answers as knowledge."""

import sys
from typing import Annotated

from cyclopts import Parameter

from docause.base.errors import InputError
from docause.base.files import read_text, write_atomically
from docause.base.outputs import going_on_from_outputs, writes
from docause.cli.options import AS_FOUND, USUAL, Learning, Output, Reading
from docause.cli.terminal import progress_bar, show, tell
from docause.report import text

_DONT_KNOW, _ONE_BY_ONE, _STOP = "?", "3", "q"


@writes("output")
def review(
    sources: list[str],
    /,
    *,
    output: Output,
    question: Annotated[str | None, Parameter(name="--for")] = None,
    learning: Learning = USUAL,
    reading: Reading = AS_FOUND,
) -> None:
    """Answer questions of order at the terminal, and keep the answers as knowledge.

    Args:
        sources: A table, or several whose rows belong together, or a study.
        output: The knowledge file to write. If it is there already, the review goes on from it.
        question: Ask only what this query needs.
    """
    from docause.api.reviewing import Review
    from docause.api.sources import open_source
    from docause.discovery.knowledge.text import parse_knowledge

    opened = open_source(sources, reading)
    tell(opened.notes)
    with going_on_from_outputs():
        earlier = read_text(output) if output.is_file() else ""
    kept = parse_knowledge(earlier, source=str(output))
    with progress_bar() as progress:
        state = Review(opened, kept, question, progress=progress, **learning.keywords())
    written = len(kept.rules) if earlier.strip() else 0
    head = earlier.rstrip("\n") + "\n" if written and state.extends(earlier) else ""
    while (asking := state.next_question()) and (reply := _reply(*asking)) != _STOP:
        one, others = asking
        if reply == _ONE_BY_ONE:
            state.ask_singly(one)
        elif reply == _DONT_KNOW:
            state.skip(one, others)
        else:
            try:
                with progress_bar() as progress:
                    state.tell(*(([one], others) if reply == "1" else (others, [one])), progress)
            except InputError as error:
                tell([f"{error}; that answer is left out"])
                state.skip(one, others)
            write_atomically(output, head + state.text(written * bool(head)))
    write_atomically(output, head + state.text(written * bool(head)))
    show(
        "\n" + (text.answer_text(state.answer()) if question else text.discovery_text(state.found))
    )
    tell([f"the answers are in {output}; give it as --knowledge"])


def _reply(one: str, others: list[str]) -> str:
    """One of the choices. The end of the input stops the review."""
    listed = ", ".join(others)
    choices = {"1": f"{one} before {listed}", "2": f"{listed} before {one}"}
    choices |= {_ONE_BY_ONE: "it differs; ask one by one"} if len(others) > 1 else {}
    choices |= {_DONT_KNOW: "don't know", _STOP: "stop"}
    rest = f"all of {listed}" if len(others) > 1 else listed
    show(f"\nWhich comes first, {one} or {rest}?")
    show("\n".join(f"  {key}  {words}" for key, words in choices.items()))
    while line := sys.stdin.readline():
        if (reply := line.strip().lower() or _DONT_KNOW) in choices:
            return reply
        show(f"Type one of {' '.join(choices)}")
    return _STOP
