"""The format of the UAI inference competitions. A scope's last variable is the child, and it
runs fastest. Variables and states are known by their numbers, from 0."""

import json
import math
import re
from itertools import islice

from docause.base.errors import InputError, LimitError
from docause.base.json_values import parse, typed
from docause.formats.networks.draft import Draft
from docause.formats.networks.probabilities import EXACT, words_of
from docause.formats.networks.writing import rows_of, tables_of
from docause.formats.scanner import error_at, line_finder
from docause.graphs.graph import MAX_NODES
from docause.models.network import Network

_NAMES = "# docause names: "
"""Opens a remark after the last table, where readers that know no remarks have stopped."""

_AGRUM_SCOPE = re.compile(r"^[0-9]+(?: [0-9]+)+   # \S", re.MULTILINE)
"""How aGrUM signs each scope. In its tables the first parent runs faster than the last."""

_WORD = re.compile(r"\S+")


class _Words:
    """A file's words, taken in turn. A position is a word's number."""

    def __init__(self, text: str) -> None:
        self._text = re.sub(r"#[^\n]*", "", text)
        self._words = self._text.split()
        self.position = 0
        self.variable: str | None = None

    @property
    def left(self) -> int:
        return len(self._words) - self.position

    def line_at(self, position: int) -> int:
        found = next(islice(_WORD.finditer(self._text), position, None), None)
        return line_finder(self._text)(found.start() if found else len(self._text.rstrip()))

    def error(self, cause: str, *, back: int = 1) -> InputError:
        return error_at(self.line_at(max(self.position - back, 0)), self.variable, cause)

    def take(self, count: int, wanted: str) -> list[str]:
        if count > self.left:
            self.position = len(self._words)
            raise self.error(f"the file ends within {wanted}; is it cut short?")
        self.position += count
        return self._words[self.position - count : self.position]

    def integer(self, wanted: str, *, below: int = 10**18) -> int:
        (word,) = self.take(1, wanted)
        if not (word.isascii() and word.isdecimal() and len(word) <= 18):
            raise self.error(f"expected {wanted}, a whole number, at {word[:40]!r}")
        if int(word) >= below:
            raise self.error(f"{wanted} should be below {below}, not {word}")
        return int(word)


def read(text: str) -> Network:
    """The Bayesian network in a UAI file."""
    words = _Words(text)
    draft = Draft(words.line_at)
    (header,) = words.take(1, "the header")
    if header.upper() == "MARKOV":
        raise draft.unsupported(0, None, "Markov networks (MARKOV), which have no arrows,")
    if header.upper() != "BAYES":
        raise words.error(f"expected BAYES at {header[:40]!r}")
    _declare(draft, words, _saved_names(text))
    names = list(draft.states)
    families = [_family(words, names) for _ in range(words.integer("the number of tables"))]
    by_agrum = len(_AGRUM_SCOPE.findall(text)) == len(families)
    for *given, variable in families:
        parents = given[::-1] if by_agrum else given
        words.variable, at = variable, words.position
        needed = math.prod(shape := draft.shape(variable, parents, at))
        if (size := words.integer("the size of a table")) != needed:
            raise words.error(f"the table has {size:,} numbers but needs {needed:,}")
        draft.define(variable, parents, shape, [" ".join(words.take(size, "the table"))], at)
    if words.left:
        raise words.error("there are more numbers after the last table", back=0)
    network = draft.network()
    _check_end(text, words, len(draft.states[words.variable or names[0]]))
    return network


def _check_end(text: str, words: _Words, width: int) -> None:
    """The format has no closing sign, and a last number that is cut would pass for rounded."""
    last_line = text[text.rfind("\n") + 1 :]
    if "#" in last_line or not last_line[-1:].strip():
        cut = last_line.startswith("# d") and _NAMES.startswith(last_line)
    else:
        words.position -= width
        cut = abs(sum(map(float, words_of(" ".join(words.take(width, ""))))) - 1) > EXACT
    if cut:
        raise words.error("the file seems cut short; if it is whole, end it with a line break")


def _declare(draft: Draft, words: _Words, saved: list[list[str]]) -> None:
    if (count := words.integer("the number of variables")) > MAX_NODES:
        raise LimitError(str(words.error(f"{count:,} variables pass the limit of {MAX_NODES:,}")))
    sizes, cells = [], 0
    for _ in range(count):
        sizes.append(words.integer("a number of states"))
        if (cells := cells + sizes[-1]) > words.left + 10_000:
            raise words.error(f"the file is too short for {cells:,} states; is it cut short?")
    if saved and [len(names) - 1 for names in saved] != sizes:
        raise words.error("the names in the last line don't fit these variables; remove that line")
    for number, size in enumerate(sizes):
        variable, *states = saved[number] if saved else map(str, [number, *range(size)])
        draft.declare(variable, states, 2 + number)


def _saved_names(text: str) -> list[list[str]]:
    """For each variable its name and then its states, if we wrote the file."""
    if (start := text.find(f"\n{_NAMES}")) < 0:
        return []
    remark = text[start + 1 + len(_NAMES) :].partition("\n")[0]
    try:
        record = typed(parse(remark), dict[str, list[str]])
        return [[variable, *states] for variable, states in record.items()]
    except InputError:
        line = line_finder(text)(start + 1)
        raise error_at(line, None, "the list of names is damaged; is the file cut short?") from None


def _family(words: _Words, names: list[str]) -> list[str]:
    if not (size := words.integer("the size of a scope", below=len(names) + 1)):
        raise words.error("a table has no variables")
    return [names[words.integer("a variable's number", below=len(names))] for _ in range(size)]


def read_evidence(text: str, network: Network) -> dict[str, str]:
    """A count and then pairs of numbers, with or without a count of cases, 1, before them."""
    words, evidence = _Words(text), {}
    if words.left % 2 == 0 and words.integer("the number of cases") != 1:
        raise words.error("expected a count and then pairs of numbers, for one case")
    for _ in range(words.integer("the number of observed variables")):
        number = words.integer("a variable's number", below=len(network.variables))
        words.variable = variable = network.variables[number]
        states = network.states.get(variable, ())
        if variable in evidence:
            raise words.error("observed twice")
        evidence[variable] = states[words.integer("its state's number", below=len(states))]
        words.variable = None
    if words.left:
        raise words.error("more pairs than the count says; a file holds one case", back=0)
    return evidence


def write(network: Network) -> str:
    """A network as UAI, with names other than the numbers in a remark on the last line."""
    tables = tables_of(network, "UAI")
    numbers = {variable: str(number) for number, variable in enumerate(network.variables)}
    sizes = " ".join(str(len(table.states)) for table in tables)
    lines = ["BAYES", str(len(tables)), sizes, str(len(tables))]
    for table in tables:
        scope = [numbers[name] for name in (*table.parents, table.variable)]
        lines.append(f"{len(scope)} {' '.join(scope)}")
    for table in tables:
        lines += ["", str(table.probabilities.size), *rows_of(table)]
    names = {table.variable: list(table.states) for table in tables}
    if any(v != numbers[v] or own != [*map(str, range(len(own)))] for v, own in names.items()):
        lines += ["", _NAMES + json.dumps(names)]
    return "\n".join(lines) + "\n"
