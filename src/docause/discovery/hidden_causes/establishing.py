"""Deciding the links of a semi-Markovian model from checks on experiments.

This is a sound form of MyCaDo++ (Meganck 2008, 6.1). A link is there when a check that nothing
else can explain shows dependence. It is absent only when a check bounds the dependence below a
tolerance, so with too few rows it stays open.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from docause.graphs.checks import Check, Checker, Trial
from docause.graphs.nodesets import members, node_set
from docause.graphs.partial import FROM_THE_PAG, Link, Partial
from docause.stats.independence.comparisons import EffectBound

LEVEL = 0.0001
"""A campaign makes dozens of checks, and looks at each again as rows come in."""
TOLERANCE = 0.1
_BOUND_LEVEL = 0.05


class Verdict(NamedTuple):
    """What a check showed. `error` is its p-value, or the chance of missing `tolerance`."""

    check: Check
    present: bool
    error: float
    tolerance: float = 0.0


@dataclass(frozen=True)
class Judge:
    """Turns readings into verdicts."""

    read: Callable[[Check], EffectBound]
    trials: Sequence[Trial]
    level: float = LEVEL
    tolerance: float = TOLERANCE

    def verdict(self, check: Check, among: int = 1) -> Verdict | None:
        """None if the rows can't say. `among` checks share the level."""
        reading = self.read(check)
        if (p_value := math.exp(reading.log_p) * among) < self.level:
            return Verdict(check, True, p_value) if reading.size >= self._least(check) else None
        tolerance = self._tolerance(check)
        missed = reading.missed(tolerance)
        return Verdict(check, False, missed, tolerance) if missed < _BOUND_LEVEL else None

    def has_faded(self, check: Check, wider: Check) -> bool:
        """Whether a dependence has gone, for another reason than that too few rows are left."""
        before, after = self.read(check), self.read(wider)
        gone = after.size < before.size / 2 and math.exp(after.log_p) > self.level
        return gone and 2 * after.rows > before.rows

    def _least(self, check: Check) -> float:
        """The effect size that shows a link, since links that were ruled out could explain less.

        They can't where just the one end's setting is looked at. An arrow whose cause wasn't set
        has the most to fear from them: it looks like the hidden cause of the same pair.
        """
        trial, baseline, a = check[:3]
        if any(not link.hidden and not trial.targets >> link.a & 1 for link in check.links):
            return 2 * self.tolerance
        changed = trial.targets ^ baseline.targets if baseline else trial.targets & 1 << a
        return 0.0 if changed == 1 << a else self.tolerance

    def _tolerance(self, check: Check) -> float:
        """A pair that is only weakly dependent needs a finer look, and so does confounding."""
        if check.given >> check.a & 1:
            return self.tolerance / 2
        a, b = sorted((check.a, check.b))
        plain = (t for t in self.trials if not t.targets and t.measured >> a & t.measured >> b & 1)
        if (trial := next(plain, None)) is None or not (check.trial.targets or check.baseline):
            return self.tolerance
        seen = self.read(Check(trial, None, a, b, 0)).size
        return min(max(0.75 * seen, self.tolerance / 2), self.tolerance)


def pooled(readings: Iterable[EffectBound]) -> EffectBound:
    """Readings from separate rows, as one."""
    return EffectBound(*map(math.fsum, zip(*readings, strict=True)))


@dataclass
class LinkFindings:
    """The verdict behind each link that a check decided, and behind each known (cause, effect)."""

    links: dict[Link, Verdict] = field(default_factory=dict)
    effects: dict[tuple[int, int], Verdict] = field(default_factory=dict)
    refute_pag: bool = False


def _find_effects(state: Partial, judge: Judge) -> dict[tuple[int, int], Verdict]:
    """Record the neighbours that respond to each target, the clearest first."""
    found: dict[tuple[int, int], Verdict] = {}
    shown = [one for one in _responses(Checker(state), judge) if one.present]
    for verdict in sorted(shown, key=lambda one: judge.read(one.check).log_p):
        if state.add_effect(verdict.check.a, verdict.check.b):
            found.setdefault((verdict.check.a, verdict.check.b), verdict)
    return found


def establish(state: Partial, judge: Judge, findings: LinkFindings) -> None:
    """Decide all that the trials can. Each round's verdicts open the way for new checks."""
    while True:
        findings.effects |= _find_effects(state, judge)
        state.deduce()
        checker, decided = Checker(state), len(findings.links)
        verdicts = [one for pair in state.open_pairs() for one in _verdicts(checker, judge, *pair)]
        verdicts = list(_cross_examined(verdicts, state, judge, findings))
        verdicts += _stillness(checker, judge)
        for verdict in sorted(verdicts, key=lambda one: (not one.present, one.error)):
            for link in verdict.check.links:
                if state.decide(link, present=verdict.present):
                    findings.links[link] = verdict
        if len(findings.links) == decided and not _overruled(state, judge, findings):
            return


def _cross_examined(
    verdicts: Sequence[Verdict], state: Partial, judge: Judge, findings: LinkFindings
) -> Iterator[Verdict]:
    """The verdicts, less each dependence that goes once a further neighbour is given.

    A link that was ruled out, or that the PAG lacks, is only known to be weak, and enough rows
    show its trace in a check of another link. No set can hide a link that is really there.
    """
    near = [state.possible.around(node) for node in range(state.size)]
    for a, b, _ in findings.links:
        near[a] |= 1 << b
        near[b] |= 1 << a
    for verdict in verdicts:
        check = verdict.check
        others = (near[check.a] | near[check.b]) & ~check.variables & ~state.below(check.b)
        others &= check.trial.measured & (check.baseline or check.trial).measured
        wider = [check._replace(given=check.given | 1 << node) for node in members(others)]
        doubts = [one for one in wider if verdict.present and judge.has_faded(check, one)]
        yield from filter(None, map(judge.verdict, doubts)) if doubts else [verdict]


def _overruled(state: Partial, judge: Judge, findings: LinkFindings) -> bool:
    """Bring back the links that the PAG ruled out but an experiment shows. Whether there are any.

    A PAG leans on tests that found nothing, which is the weaker evidence.
    """
    shown = []
    for link in (link for link, rule in state.rules.items() if rule in FROM_THE_PAG):
        state.possible.put(link, present=True)
        verdicts = _verdicts(Checker(state), judge, *sorted(link[:2]))
        shown += [one for one in verdicts if one.present and _is_experiment(one.check, link)][:1]
        state.possible.put(link, present=False)
    for verdict in shown:
        (link,) = verdict.check.links
        del state.rules[link]
        state.possible.put(link, present=True)
        if state.decide(link, present=True):
            findings.links[link], findings.refute_pag = verdict, True
        else:
            state.decide(link, present=False)
    return bool(shown)


def _is_experiment(check: Check, link: Link) -> bool:
    return check.links == (link,) and bool(check.trial.cut >> check.a & 1)


def _verdicts(checker: Checker, judge: Judge, a: int, b: int) -> Iterator[Verdict]:
    """Dependence decides only where a single link can explain it."""
    checks = list(checker.checks(a, b, judge.trials))
    for check in checks:
        verdict = judge.verdict(check, sum(other.links == check.links for other in checks))
        if verdict is not None and (not verdict.present or len(check.links) == 1):
            yield verdict


def _responses(checker: Checker, judge: Judge) -> Iterator[Verdict]:
    state = checker.state
    targets = node_set(node for trial in judge.trials for node in members(trial.targets))
    for x in members(targets):
        for y in members(state.possible.children[x] & ~state.below(x)):
            checks = list(checker.responses(x, y, judge.trials))
            yield from filter(None, (judge.verdict(check, len(checks)) for check in checks))


def _stillness(checker: Checker, judge: Judge) -> Iterator[Verdict]:
    """What doesn't respond to x has no arrow from it, unless effects cancel on the margin.

    They may, so y must also stay still given those of its neighbours that do. Nothing is
    concluded of longer paths, whose effects can be below the tolerance though no arrow's is.
    """
    state = checker.state
    for verdict in (one for one in _responses(checker, judge) if not one.present):
        trial, baseline, x, y, given, _ = check = verdict.check
        still = state.possible.around(y) & state.possible.around(x) & ~state.below(x)
        still &= trial.measured & (baseline or trial).measured
        jointly = judge.verdict(check._replace(given=given | still))
        if jointly is None or not jointly.present:
            yield verdict._replace(check=check._replace(links=(Link(x, y),)))
