"""Reading how each row was produced: which variables were set, and under what condition."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from docause.base.errors import InputError, located, suggestion, unknown_name
from docause.base.names import in_order, matching
from docause.tables.options import TableOptions
from docause.tables.raw import Cells, Labelled, RawColumn, as_text
from docause.tables.table import Regime

_NO_TARGET = frozenset({"", "-", ".", "na", "n/a", "nan", "none", "null", "\\n"})
_CONTROL = re.compile(
    r"(?i)control|ctrl|no[nt]?.?target|scrambl|un(treated|perturbed)|observ|wild|mock|safe|neg"
    r"|^(nt|ntc|wt|none)(?![a-z])"
)
_GUIDE_PREFIX = re.compile(r"^(sg|sh|si)(RNA)?([-_]|(?=[A-Z]))")
_GUIDE_SUFFIX = re.compile(
    r"[-_.|:](?:(?:(?:sg|g|sh|si)(?:RNA)?|guide)[-_]?\d+|[ACGT]{18,}|(?P<number>[-_]?\d+))$"
)


@dataclass(frozen=True)
class Roles:
    """The columns of one source that describe its rows and aren't variables."""

    intervened: str | None
    shifted: str | None
    condition: str | None

    @property
    def names(self) -> list[str]:
        """The columns that are there."""
        return [name for name in (self.intervened, self.shifted, self.condition) if name]


def find_roles(cells: Cells, options: TableOptions, variables: Collection[str]) -> Roles:
    """The columns that the options name, and those called `intervened` or `shifted` that fit.

    Taking experimental rows for observed ones would give a wrong graph, so any other column that
    plainly names targets is an error.
    """
    found = {}
    other = {*options.categorical, *options.continuous, *options.exclude, options.condition}
    for role in ("intervened", "shifted"):
        stated = getattr(options, role)
        name = matching(stated or role, cells.header)
        fits = name and (stated or (name not in other and _is_own_form(cells, name, variables)))
        found[role] = name if fits else None
    roles = Roles(
        **found, condition=options.condition and matching(options.condition, cells.header)
    )
    if options.intervened is None and roles.intervened is None:
        claimed = {*roles.names, *other}
        for name, raw in zip(cells.header, cells.columns, strict=True):
            if name not in claimed and (sign := _sign_of_targets(raw, name, variables)):
                raise InputError(
                    f"{cells.source}: the column {name!r} {sign}; if it says what was set in each "
                    "row, name it with --intervened (--shifted for knock-downs), or else with "
                    "--categorical or --exclude"
                )
    return roles


def read_regimes(
    cells: Cells, roles: Roles, options: TableOptions, variables: Collection[str]
) -> tuple[tuple[Regime, ...], NDArray[np.int32], list[str]]:
    """The distinct regimes, each row's index among them, and notes."""
    with located(cells.source):
        always = [_target(name, variables) for name in options.do]
    texts = {name: _text(cells, name) for name in roles.names}
    keys = np.zeros(len(cells.lines), np.intp)
    for text in texts.values():
        keys = np.unique(keys * len(text.labels) + text.codes, return_inverse=True)[1]
    positions = {name: _positions(cells, text, variables) for name, text in texts.items()}
    genes = {name: _genes(text, options.control, variables) for name, text in texts.items()}
    controlled = {n for n, own in genes.items() if any(options.control in g for g in own.values())}
    guided = {
        name: {label: ";".join(n for n in g if n != options.control) for label, g in own.items()}
        for name, own in genes.items()
    }
    screen = roles.shifted or (roles.intervened if options.soft else None)
    unmeasured = set[str]()
    if screen and screen in controlled and not roles.condition and not positions[screen]:
        unmeasured = {own for own in guided[screen].values() if not _names_only(own, variables)}

    def cell(name: str | None, row: int) -> str:
        label = texts[name].labels[int(texts[name].codes[row])] if name else ""
        if name and name != roles.condition:
            label = guided[name].get(label, label)
        return "" if label == options.control else label

    def targets(name: str | None, row: int) -> list[str]:
        with located(cells.place(row, name)):
            if (written := cell(name, row)) in unmeasured and name == screen:
                return []
            return _targets(positions[name].get(written, written), variables) if name else []

    found = []
    for row in np.unique(keys, return_index=True)[1].tolist() if texts else [0]:
        cut, shifted = always + targets(roles.intervened, row), targets(roles.shifted, row)
        cut, shifted = ([], cut + shifted) if options.soft else (cut, shifted)
        only_shifted = in_order(set(shifted) - set(cut))
        condition = own if (own := cell(screen, row)) in unmeasured else cell(roles.condition, row)
        found.append(Regime(in_order(cut), only_shifted, condition))
    regimes = tuple(sorted(set(found)))
    index = {regime: code for code, regime in enumerate(regimes)}
    codes = np.array([index[regime] for regime in found], np.int32)[keys]
    notes, labels = _notes(roles, options, positions), [n for t in texts.values() for n in t.labels]
    if unmeasured:
        notes.append(
            f"no column measures {', '.join(map(repr, in_order(unmeasured)))}, so the rows with "
            "such a target are a condition, whose targets are inferred"
        )
    if options.control is not None and options.control not in labels and not controlled:
        hint = suggestion(options.control, filter(None, labels)) if labels else ""
        notes.append(f"no row of {cells.source} has the control's label {options.control!r}{hint}")
    stated = {*roles.names, *options.categorical, *options.exclude}
    return regimes, codes, [*notes, *_unread_guides(cells, stated, variables)]


def _text(cells: Cells, name: str) -> Labelled:
    return as_text(cells.columns[cells.header.index(name)])


def _genes(text: Labelled, control: str | None, variables: Collection[str]) -> dict[str, list[str]]:
    """In a screen, which is known by having a control, what each label names.

    A label may name guides, as `sgMYC-2`, `MYC_g2` and `MYC+TP53` do. A number alone may be part of
    a gene's name, as in `IL-6`. So an unmeasured target keeps it, unless it has a guide's prefix or
    every measured target is numbered.
    """
    if control is None:
        return {}

    def is_known(name: str) -> bool:
        return name == control or matching(name, variables) is not None

    def is_numbered(label: str) -> bool:
        return bool((suffix := _GUIDE_SUFFIX.search(label)) and suffix["number"])

    def readings(label: str) -> list[str]:
        bare = _GUIDE_SUFFIX.sub("", label)
        return [label, bare, _GUIDE_PREFIX.sub("", label), _GUIDE_PREFIX.sub("", bare)]

    measured = [x for x in text.labels if any(matching(own, variables) for own in readings(x))]
    all_numbered = bool(measured) and all(is_numbered(x) and not is_known(x) for x in measured)

    def gene(label: str) -> str:
        whole = is_numbered(label) and not (all_numbered or _GUIDE_PREFIX.match(label))
        return next(filter(is_known, readings(label)), label if whole else readings(label)[-1])

    def genes(label: str, separators: str = ";+") -> list[str]:
        if not separators or is_known(gene(label)):
            return [gene(label)]
        parts = label.split(separators[0])
        return [own for part in parts for own in genes(part.strip(), separators[1:])]

    return {label: genes(label) for label in text.labels}


def _names_only(cell: str, variables: Collection[str]) -> bool:
    parts = [] if cell in variables or cell.lower() in _NO_TARGET else cell.split(";")
    return all(matching(part, variables) for part in parts if part)


def _target(name: str, variables: Collection[str]) -> str:
    if (found := matching(name, variables)) is None:
        raise unknown_name("target", name, variables)
    return found


def _targets(cell: str, variables: Collection[str]) -> list[str]:
    if cell in variables:
        return [cell]
    if cell.lower() in _NO_TARGET:
        return []
    try:
        return [_target(part.strip(), variables) for part in cell.split(";") if part.strip()]
    except InputError as error:
        raise InputError(f"{error} (--control names the label of untouched rows)") from None


def _positions(cells: Cells, text: Labelled, variables: Collection[str]) -> dict[str, str]:
    """bnlearn's coding, if every cell fits it: a column's number from 1, and 0 for no target."""
    labels = set(text.labels)
    coding = {str(place): name for place, name in enumerate(("", *cells.header))}
    fits = "0" in labels and labels <= coding.keys() and labels.isdisjoint(variables)
    return {label: coding[label] for label in in_order(labels)} if fits and len(labels) > 2 else {}


def _is_own_form(cells: Cells, name: str, variables: Collection[str]) -> bool:
    labels = _text(cells, name).labels[:1000]
    parts = [part.strip() for label in labels for part in label.split(";") if label]
    return not parts or any(part != name and matching(part, variables) for part in parts)


def _sign_of_targets(raw: RawColumn, name: str, variables: Collection[str]) -> str | None:
    """What suggests that a column names targets: blanks among names, or under `intervened`.

    States such as A, B and C can be columns' names by chance, hence the need for blanks.
    """
    if not isinstance(raw, Labelled) or raw.declared or "" not in raw.labels:
        return None
    labels = raw.labels[:1000]
    parts = {part.strip() for label in labels for part in label.split(";") if label}
    if not parts or any(part.isdigit() for part in parts):
        return None
    if all(part in variables and part != name for part in parts):
        return "holds the names of other columns"
    if name.lower() != "intervened":
        return None
    hint = suggestion(min(parts), (other for other in variables if other != name))
    return f"holds {min(parts)!r}{hint[:-1] if hint.endswith('?') else ', which names no column'}"


def _unread_guides(cells: Cells, stated: set[str], variables: Collection[str]) -> Iterator[str]:
    """A note on each column that holds a control's label and otherwise names other columns. It may
    also be the arm of a trial, so it stays a variable."""
    for name, raw in zip(cells.header, cells.columns, strict=True):
        if (
            name not in stated
            and isinstance(raw, Labelled)
            and 1 < len(raw.labels) <= len(variables) + 1
        ):
            others = [label for label in raw.labels if label and label not in variables]
            if len(others) == 1 and _CONTROL.search(others[0]) and len({*raw.labels} - {""}) > 1:
                yield (
                    f"the column {name!r} names other columns, but was read as a variable; if it "
                    f"says what was knocked down, add --shifted {name} --control {others[0]} "
                    "(or --intervened, for values that were set)"
                )


def _notes(roles: Roles, options: TableOptions, positions: dict[str, dict[str, str]]) -> list[str]:
    notes = []
    for role in ("intervened", "shifted"):
        if not (name := getattr(roles, role)):
            continue
        if getattr(options, role) is None:
            notes.append(f"read the column {name!r} as the targets of each row's experiment")
        if coding := positions[name]:
            read = ", ".join(f"{label} = {target or 'none'}" for label, target in coding.items())
            notes.append(f"read {name!r} as column numbers: {read}")
    return notes
