"""The options of `learn`, checked against each other. Importing this loads nothing heavy."""

import os
from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, field, fields
from functools import cached_property
from numbers import Integral, Real
from typing import Any, Literal, cast

from docause.base.errors import InputError, LimitError, suggestion, unknown_name
from docause.base.files import FilePath
from docause.discovery.knowledge.rules import Knowledge
from docause.discovery.knowledge.text import parse_knowledge, read_knowledge
from docause.tables.options import TableOptions

MAX_EFFORT = 5
MAX_LAGS = 1000
MAX_BOOTSTRAP = 100_000
UNCADO_TOLERANCE = 0.1
"""The usual effect size, like a partial correlation, below which a pair counts as independent."""
_HUGE = 1e12

_SCORE_OPTIONS = ("score", "sample_size", "edge_penalty")
_TEST_OPTIONS = ("test", "level", "colliders", "depth")

METHODS: dict[str, tuple[str, ...]] = {
    "order": (*_SCORE_OPTIONS, "effort"),
    "ges": _SCORE_OPTIONS,
    "gies": _SCORE_OPTIONS,
    "hill-climbing": _SCORE_OPTIONS,
    "tabu": _SCORE_OPTIONS,
    "k2": (*_SCORE_OPTIONS, "max_parents"),
    "exact": (*_SCORE_OPTIONS, "max_parents"),
    "pc": _TEST_OPTIONS,
    "uncado": (*_TEST_OPTIONS, "tolerance"),
    "fci": _TEST_OPTIONS,
    "rfci": _TEST_OPTIONS,
}
"""Each method's own options. With hidden causes, one that has a score also takes a test's."""

_OTHER_NAMES = {"hc": "hill-climbing", "hill": "hill-climbing", "hillclimb": "hill-climbing"}


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How to learn. None leaves the choice to the method and the table's column types.

    Attributes:
        method: The learner. With a score: order (the default, a search over orderings), ges,
            hill-climbing, tabu, k2 or exact. With independence tests: pc, uncado, fci or rfci.
        hidden_causes: Don't assume that every common cause is measured. fci and rfci never do.
        knowledge: Required edges, forbidden edges and order: a value, a file, or the text of one.
        score: The score, by default one that suits the columns. For categories: adaptive, bdeu,
            k2, bic, mdl or qnml. For numbers: gaussian. For both: mixed, logistic, copula or
            nonlinear.
        sample_size: BDeu's equivalent sample size.
        edge_penalty: The prior's cost for each edge, as a log-likelihood; by default the log of
            the number of variables.
        effort: How long the order search runs, from 0 (one quick pass) to 5; 2 by default.
        max_parents: The most causes of one variable, for k2 and exact.
        test: The independence test, by default one that suits the columns: g2, chi2, fisher,
            mixed, copula, nonlinear or kernel.
        level: The tests' significance level; 0.01 by default.
        colliders: How tests that disagree about a collider are settled.
        depth: The most variables that a test may condition on.
        tolerance: For UnCaDo and hidden causes: an effect, sized like a correlation, taken as none.
        factors: The most hidden factors to look for: 10 by default, and 0 for none.
        lags: In a series, how many steps back a cause may lie; chosen from the rows by default.
        baseline: The condition with which the others are compared.
        bootstrap: The number of resamples, of about two thirds of the rows, behind confidences.
        seed: The same seed gives the same result.
        jobs: Threads to use; all cores by default.
        executor: Where resamples, restarts and passes over a large table run, if not on local
            threads.
    """

    method: str = "order"
    hidden_causes: bool = False
    knowledge: Knowledge | FilePath | None = None

    score: str | None = None
    sample_size: float | None = None
    edge_penalty: float | None = None
    effort: int | None = None
    max_parents: int | None = None

    test: str | None = None
    level: float | None = None
    colliders: Literal["majority", "conservative"] | None = None
    depth: int | None = None
    tolerance: float | None = None

    factors: int | None = None
    lags: int | None = None
    baseline: str | None = None
    bootstrap: int = 0
    seed: int = 0
    jobs: int | None = None
    executor: Executor | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        method = str(self.method).lower().replace("_", "-").replace(" ", "-")
        object.__setattr__(self, "method", _OTHER_NAMES.get(method, method))
        if self.method not in METHODS:
            raise unknown_name("method", method, METHODS)
        if self.hidden_causes not in (True, False, None):
            raise InputError("hidden_causes must be True or False")
        hidden = bool(self.hidden_causes) or self.method in ("fci", "rfci")
        object.__setattr__(self, "hidden_causes", hidden)
        self._check_honoured()
        self._check_values()

    @property
    def uses_score(self) -> bool:
        """Whether the method searches with a score."""
        return "score" in METHODS[self.method]

    @property
    def uses_test(self) -> bool:
        """Whether the method asks an independence test."""
        return self.hidden_causes or "test" in METHODS[self.method]

    @property
    def test_level(self) -> float:
        """The level of the independence test."""
        return self.level or 0.01

    @property
    def test_tolerance(self) -> float | None:
        """The effect size below which a pair counts as independent, if the test may be unsure."""
        return (self.tolerance or UNCADO_TOLERANCE) if self.method == "uncado" else None

    @cached_property
    def known(self) -> Knowledge:
        """The knowledge, read if it was given as a file or as text."""
        given = self.knowledge
        if given is None or isinstance(given, Knowledge):
            return given or Knowledge()
        if not isinstance(given, str | os.PathLike):
            raise InputError(f"knowledge must be a file, its text or a Knowledge, not {given!r}")
        if isinstance(given, str) and _is_text(given):
            return parse_knowledge(given)
        return read_knowledge(given)

    def _check_honoured(self) -> None:
        if self.method in ("pc", "uncado") and self.hidden_causes:
            raise InputError(f"{self.method} assumes no hidden causes; use the method fci")
        honoured = METHODS[self.method] + (_TEST_OPTIONS if self.uses_test else ())
        honoured += ("tolerance",) * self.hidden_causes
        for option in (*_SCORE_OPTIONS, *_TEST_OPTIONS, "effort", "max_parents", "tolerance"):
            if getattr(self, option) is not None and option not in honoured:
                takers = ", ".join(name for name, own in METHODS.items() if option in own)
                raise InputError(
                    f"the method {self.method} has no option {option}; it goes with {takers}"
                )
        if self.sample_size is not None and self.score != "bdeu":
            raise InputError("sample_size goes with the score bdeu")
        if self.executor is not None and not isinstance(self.executor, Executor):
            raise InputError("executor must be a concurrent.futures.Executor")

    def _check_values(self) -> None:
        least = {"effort": 0, "max_parents": 0, "depth": 0, "bootstrap": 0, "seed": 0, "jobs": 1}
        for option, floor in (least | {"factors": 0, "lags": 0}).items():
            value = getattr(self, option)
            if value is None and option not in ("bootstrap", "seed"):
                continue
            if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < floor:
                raise InputError(f"{option} must be a whole number from {floor} up, not {value!r}")
            object.__setattr__(self, option, int(value))
        for option in ("score", "test"):
            if not isinstance(value := getattr(self, option), str | None):
                raise InputError(f"{option} must be a name, not {value!r}")
        if (self.effort or 0) > MAX_EFFORT:
            raise InputError(f"effort goes from 0 to {MAX_EFFORT}, not {self.effort}")
        if (self.lags or 0) > MAX_LAGS:
            raise LimitError(f"lags is {self.lags:,}; the limit is {MAX_LAGS:,}")
        if self.bootstrap > MAX_BOOTSTRAP:
            raise LimitError(f"bootstrap is {self.bootstrap:,}; the limit is {MAX_BOOTSTRAP:,}")
        for option in ("level", "tolerance"):
            if not _is_between(value := getattr(self, option), 0, 1):
                raise InputError(f"{option} must lie between 0 and 1, not {value!r}")
        if not _is_between(self.sample_size, 0, _HUGE):
            raise InputError(f"sample_size must be a positive number, not {self.sample_size!r}")
        if self.edge_penalty != 0 and not _is_between(self.edge_penalty, 0, _HUGE):
            raise InputError(f"edge_penalty must be a number from 0 up, not {self.edge_penalty!r}")
        if self.colliders not in (None, *(rules := ("majority", "conservative"))):
            raise unknown_name("rule for colliders", str(self.colliders), rules)


def split_keywords(
    keywords: Mapping[str, Any], *, also: tuple[str, ...] = ()
) -> tuple[TableOptions, Settings]:
    """The keywords of `learn`, checked and sorted. Those in `also` are the caller's own."""
    reading, learning = ([own.name for own in fields(kind)] for kind in (TableOptions, Settings))
    known = [*reading, *learning, *also]
    for name in keywords:
        if name not in known:
            raise TypeError(f"unknown keyword {name!r}{suggestion(name, known)}")
    return (
        TableOptions(**{name: keywords[name] for name in reading if name in keywords}),
        Settings(**{name: keywords[name] for name in learning if name in keywords}),
    )


def _is_between(value: object, low: float, high: float) -> bool:
    return value is None or (isinstance(value, Real) and low < cast(float, value) < high)


def _is_text(given: str) -> bool:
    """Whether a string holds statements, where it might have been a file's name."""
    signs = any(sign in given for sign in ("\n", "->", "<-", " -- "))
    orders = " before " in given.lower() and not os.path.exists(given)  # noqa: PTH110
    return signs or orders or given.lower().startswith(("tier ", "tier:"))
