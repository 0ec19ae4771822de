"""The grammar that BIF and DSC share: a block for each variable and one for each table."""

from docause.formats.networks.draft import Draft
from docause.formats.networks.labelled_rows import (
    IN_BRACKETS,
    PHRASE,
    PLAIN_STRING,
    ROW,
    TableBlock,
    add_tables,
    listed_names,
    unquoted,
)
from docause.formats.scanner import (
    CLOSE,
    OPEN,
    SLASH_COMMENT,
    Found,
    Scanner,
    token,
    without_comments,
)
from docause.models.network import Network

_NAME = rf'{PLAIN_STRING}|[^{{}}";\n]++'
_DISCRETE = (
    r"type\s*+[:=]?\s*+discrete\s*+\[\s*+([0-9]{1,18})\s*+\]\s*+(?:=|choices\s*+=?)?\s*+"
    rf'\{{((?:[^{{}}";]++|{PLAIN_STRING})*+)\}}\s*+;?'
)
_REST = rf"(?:{PLAIN_STRING}|\{{[^{{}};]*+\}}|[^;{{}}])*+;?"
_PART = (
    rf"(?:(?P<rows>(?:\({IN_BRACKETS}\)[^;]*+;\s*+)++)"
    r"|(?P<keyword>table|default|(?=[-+.0-9]))\s*+[:=]?(?P<numbers>[^;]*+);\s*+)"
)

# A block's first token also takes its usual content and its closing brace, if they follow.
_VARIABLE = token(rf"(?:variable|node)\b\s*+({_NAME})\s*+\{{\s*+(?:{_DISCRETE}\s*+(\}})?)?")
_TABLE = token(rf"probability\s*+\(({IN_BRACKETS})\)\s*+\{{\s*+(?:{_PART}(?P<end>\}})?)?")
_HEADING = token(rf'(?:(?:belief\s+)?network|properties)\b\s*+({PLAIN_STRING}|[^{{\n"]*+)')
_TYPE, _MORE = token(_DISCRETE), token(_PART)
_CONTINUOUS = token(r"type\s*+[:=]?\s*+continuous")
_FUNCTION = token(r"(?:property\s++)?(?:function|type)\s*+[:=]?\s*+(max|plus|ci)\s*+;")
_PROPERTY = token(rf"property\b{_REST}")
_ATTRIBUTE = token(rf"property\b{_REST}|(?!type\b)\w++\s*+(?:[:=]|is\b){_REST}")
_ANY_STATEMENT = token(rf"[^{{}}]{_REST}")


def read_blocks(text: str, *, numbered_rows: bool) -> Network:
    """Read a network whose rows are labelled by the parents' states, or by their numbers."""
    if "/" in text and ("//" in text or "/*" in text):
        text = without_comments(text, comment=SLASH_COMMENT, string=PLAIN_STRING)
    scanner = Scanner(text)
    draft = Draft(scanner.line_at)
    blocks = []
    while not scanner.finished:
        if found := scanner.accept(_TABLE):
            blocks.append(_table_block(scanner, draft, found))
        elif found := scanner.accept(_VARIABLE):
            _variable_block(scanner, draft, found)
        else:
            _heading(scanner, draft)
        scanner.variable = None
    add_tables(draft, blocks, numbered_rows=numbered_rows)
    return draft.network()


def _heading(scanner: Scanner, draft: Draft) -> None:
    wanted = "'network name {', 'variable name {' or 'probability ( variable | parents ) {'"
    draft.name = unquoted(scanner.expect(_HEADING, wanted)[1]) or draft.name
    if scanner.accept(OPEN):
        while not scanner.accept(CLOSE):
            scanner.expect(_ANY_STATEMENT, "a property or '}'")


def _variable_block(scanner: Scanner, draft: Draft, opening: Found) -> None:
    name, size, listed, closed = opening.groups()
    scanner.variable = variable = unquoted(name)
    at = typed_at = opening.start()
    while not (closed or scanner.accept(CLOSE)):
        if size is None and (found := scanner.accept(_TYPE)):
            (size, listed), typed_at = found.groups(), found.start()
        elif scanner.accept(_CONTINUOUS):
            raise draft.unsupported(at, variable, "continuous variables")
        else:
            scanner.expect(_ATTRIBUTE, "'type discrete [n] {...};', a property or '}'")
    states = listed_names(listed or "", count := int(size or 0))
    if len(states) != count:
        cause = f"{count:,} states are declared but {len(states):,} are listed"
        raise scanner.error(cause, max(typed_at, opening.start(2)))
    draft.declare(variable, states, at)


def _table_block(scanner: Scanner, draft: Draft, opening: Found) -> TableBlock:
    family = opening[1]
    names = list(map(unquoted if '"' in family else str.strip, PHRASE.findall(family)))
    if "," not in family and not all(map(draft.states.__contains__, names)):  # parted by spaces
        names = listed_names(family, None)
    if not names:
        raise scanner.error("the table names no variable", opening.start())
    scanner.variable, block = names[0], TableBlock(opening.start(), names[0], tuple(names[1:]))
    _add_part(scanner, block, opening)
    while not (opening["end"] or scanner.accept(CLOSE)):
        if found := scanner.accept(_MORE):
            _add_part(scanner, block, found)
        elif found := scanner.accept(_FUNCTION):
            feature = f"noisy-MAX tables and their kin ('function {found[1]}')"
            raise draft.unsupported(found.start(), block.variable, feature)
        else:
            scanner.expect(_PROPERTY, "a row that ends in ';', or '}'")
    return block


def _add_part(scanner: Scanner, block: TableBlock, found: Found) -> None:
    run, keyword, numbers = found.group("rows", "keyword", "numbers")
    if run:
        cut = ROW.split(run)
        block.labels += cut[1::3]
        block.rows += cut[2::3]
        block.runs.append((found.start("rows"), run))
    elif numbers is not None:
        role, at = "default" if keyword.lower() == "default" else "table", found.start("keyword")
        if role in block.wholes:
            raise scanner.error(f"a second {role}", at)
        block.wholes[role] = at, keyword, numbers
