"""JSON that anyone may have written, as typed values: msgspec's Structs, or dataclasses."""

import json
import re
from typing import Any, TypeVar

import msgspec

from docause.base.errors import InputError

Record = dict[str, Any]
Value = TypeVar("Value")

_IN_WORDS = {
    "str": "text",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "array": "a list",
    "object": "an object",
}


def parse(text: str) -> Record:
    """The JSON object that a file holds. Unlike msgspec's, this parser names the line."""
    try:
        record = json.loads(text, parse_int=_integer)
    except json.JSONDecodeError as error:
        cut = "" if text.rstrip().endswith("}") else "; is the file cut short?"
        raise InputError(f"line {error.lineno}: not valid JSON ({error.msg}){cut}") from None
    except RecursionError:
        raise InputError("the JSON is nested too deeply") from None
    return typed(record, Record)


def typed(value: object, kind: type[Value]) -> Value:
    """Parsed JSON as a value of this type, or an error that names the place and the cause."""
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        cause, _, path = str(error).partition(" - at `$")
        raise InputError(_place(path) + _cause(cause)) from None
    except UnicodeEncodeError as error:
        raise InputError(f"a name holds {error.object[error.start]!a}: not text") from None


def plain(value: object) -> Any:
    """A typed value as dictionaries, lists, text and numbers. NumPy's values may be in it."""
    return msgspec.to_builtins(value, enc_hook=lambda own: own.tolist())


def check_format(record: Record, latest: int, what: str = "the file") -> None:
    """Refuse what has no format number, or one from a later docause."""
    if "format" not in record:
        raise InputError(f'{what} has no "format" number, so docause did not write it')
    if (number := typed(record, _Numbered).format) > latest:
        raise InputError(
            f"{what} is in format {number}, and this docause reads up to format {latest}; "
            "upgrade docause to read it"
        )
    if number < 1:
        raise InputError(f"there is no format {number}")


class _Numbered(msgspec.Struct):
    format: int


def _place(path: str) -> str:
    """`.edges[0].from` as `item 1 of "edges": "from": `."""
    steps = []
    for key, numbers in re.findall(r"\.(\w+)((?:\[\d+\])*)", path):
        items = (f"item {int(number) + 1} of " for number in re.findall(r"\d+", numbers)[::-1])
        steps.append(f'{"".join(items)}"{key}": ')
    return "".join(steps)


def _cause(message: str) -> str:
    def in_words(types: re.Match[str]) -> str:
        return " or ".join(_IN_WORDS.get(name, name) for name in types[1].split(" | "))

    message = re.sub(r"Object missing required field `(.*)`", r'"\1" is missing', message)
    return re.sub(r"`(.*?)`", in_words, message[0].lower() + message[1:])


def _integer(digits: str) -> int | float:
    """Python refuses to make an integer of thousands of digits."""
    return int(digits) if len(digits) < 100 else float(digits)
