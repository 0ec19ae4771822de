"""An `Attribution` in words and as a listing."""

from typing import Any

from docause.analysis.attribution.result import Attribution
from docause.report.listings import Cell, Listing
from docause.report.sentences import narrowest, rounded
from docause.report.text import aligned, cell_text, counted, titled

_MOST_SHOWN = 15
_LEAST_FOR_ROOT_CAUSES = 3


def attribution_sentence(found: Attribution) -> str:
    """What was explained, and the largest share if it is surely there."""
    if found.kind == "root causes":
        return _root_cause_sentence(found)
    name = f"the chance of {found.outcome}" if "=" in str(found.outcome) else found.outcome
    first = next(iter(found.shares), None)
    sure = first if first in found.significant else None
    share = rounded(found.shares[first], narrowest([found.intervals[first]])) if first else ""
    if found.kind == "drivers":
        explained = max(1 - (found.unexplained or 0.0), 0.0)
        most = f"{sure} drives it most." if sure else "No driver stands out for sure."
        variance = f"{explained:.0%} of the variance of {found.outcome}"
        return f"Other variables account for {variance}. {most}"
    before, after = cell_text(found.baseline), cell_text(found.value)
    owner = f"{sure}'s own noise" if found.kind == "row" else f"the mechanism of {sure}"
    most = (
        f"The largest share, {share}, is from {owner}." if sure else "No share stands out for sure."
    )
    if found.periods is not None:
        subject = name if name != found.outcome else f"the mean of {name}"
        moved = f"from {before} in {found.periods[0]} to {after} in {found.periods[1]}"
        return f"{str(subject)[0].upper()}{str(subject)[1:]} went {moved}. {most}"
    if name != found.outcome:
        holds = "holds" if found.value else "doesn't hold"
        return f"{found.outcome} {holds} in this row, and has a chance of {before}. {most}"
    return f"{name} is {after} in this row, and {before} on average. {most}"


def _root_cause_sentence(found: Attribution) -> str:
    assert found.periods is not None
    between = "from {} to {}".format(*found.periods)
    if not (changed := found.significant):
        among = counted(len(found.shares), "variable")
        return f"As far as the rows show, nothing changed {between}, among {among}."
    return (
        f"The likeliest root cause is {changed[0]}. "
        f"Of {counted(len(found.shares), 'mechanism')}, {len(changed):,} changed {between}."
    )


def unit_of(found: Attribution) -> str:
    """What the shares are measured in."""
    return {
        "drivers": f"share of the variance of {found.outcome}, signed as the effect",
        "root causes": "z-score of the change in its mechanism",
    }.get(found.kind, f"share, in units of {found.outcome}")


def shown_names(found: Attribution) -> list[str]:
    """The first variables, but for those with no share at all; of root causes, few that held."""
    names = [name for name, span in found.intervals.items() if span != (0.0, 0.0)]
    if found.kind == "root causes":
        names = names[: max(len(found.significant), _LEAST_FOR_ROOT_CAUSES)]
    return names[:_MOST_SHOWN]


def attribution_listing(found: Attribution, names: list[str] | None = None) -> Listing:
    """A row for each of these variables, or for all."""
    names = list(found.shares) if names is None else names
    rows: list[tuple[Cell, ...]] = [(n, found.shares[n], found.intervals[n]) for n in names]
    header = ("variable", "share", f"{found.confidence * 100:g}% interval")
    if found.kind != "root causes":
        return Listing(header, rows)
    shifts = (found.shifts[name] for name in names)
    return Listing(
        (*header, "p_value", "aspect", "before", "after", "given"),
        [
            (*row, one.p_value, one.aspect, one.before, one.after, ", ".join(one.given) or None)
            for row, one in zip(rows, shifts, strict=True)
        ],
    )


def shown_attribution(found: Attribution) -> tuple[Listing, str]:
    """For a reader: the first rows, and a line on the others."""
    header, rows = attribution_listing(found, names := shown_names(found))
    rest = [share for name, share in found.shares.items() if name not in names]
    more = f"and {counted(len(rest), 'more variable')}" * bool(rest)
    if found.kind == "root causes":
        cells: list[tuple[Cell, ...]] = [
            (name, f"{z:.1f}", _p_value(chance), aspect, cell_text(old), cell_text(new), given)
            for name, z, _, chance, aspect, old, new, given in rows
        ]
        return Listing(
            ("variable", "z", "p", "change in", *(found.periods or ()), "given"), cells
        ), more
    total = sum(map(abs, rest)) if found.kind == "drivers" else sum(rest)
    together = f", with {cell_text(total)} together" if total else ", with no share"
    return Listing(header, rows), more and more + together


def _p_value(chance: Any) -> str:
    return f"{chance:.1g}" if chance > 1e-16 else "<1e-16"


def attribution_text(found: Attribution) -> str:
    """The sentence, the shares, and what they rest on."""
    (header, rows), more = shown_attribution(found)
    if found.kind != "root causes":
        widest = max((high - low for low, high in found.intervals.values()), default=0.0)
        width = max(narrowest(found.intervals[str(row[0])] for row in rows), widest / 10)
        rows = [
            (name, share, f"{low} to {high}")
            for name in shown_names(found)
            for share, low, high in [
                [rounded(own, width) for own in (found.shares[name], *found.intervals[name])]
            ]
        ]
    lines = [attribution_sentence(found)]
    lines += ["", aligned(Listing(header, rows)), *filter(None, [more])] * bool(rows)
    lines += titled("Assumes", found.assumptions) + titled("Notes", found.notes)
    return "\n".join(lines)
