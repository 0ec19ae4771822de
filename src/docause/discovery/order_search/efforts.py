"""What each effort of the order search buys, counted in work and never in seconds."""

from dataclasses import dataclass, replace

DEFAULT_EFFORT = 2
_AMPLE_PARENTS = 5


@dataclass(frozen=True)
class Work:
    """The size of every loop of the search."""

    rounds: int
    """The most rounds of annealing."""
    patience: int
    """The rounds in a row without a gain that end the search."""
    heats: tuple[float, ...]
    """Where each of a round's chains starts."""
    length: int
    """The sweeps in a chain."""
    samples: int
    """The plausible DAGs that are drawn."""
    valley: float
    """The loss in nats at which a variable is moved no further from its place."""
    dives: int
    """The parents that may be added at a loss, in case they pay together."""
    candidates: int
    """The candidates that each family of the best DAG adds to its child's list."""
    cached: int
    """The families' scores that are kept, for each variable."""
    thorough: bool = False
    """Whether to take the steps that are slow and seldom pay."""
    restarts: bool = True
    """Whether, among few variables, some chains start from a random order."""

    def without_restarts(self) -> "Work":
        """The work for a score that is slow on the large families of a bad order."""
        return self if self.thorough else replace(self, restarts=False, valley=min(self.valley, 15))

    def first_stage(self) -> "Work":
        """The work for a rough score, which a finer one will follow."""
        return replace(self, dives=0)

    def second_stage(self) -> "Work":
        """The work for the finer score, which starts from a good DAG."""
        work = replace(self, heats=tuple(1.5 + 0.4 * heat for heat in self.heats[::2]))
        return work if self.thorough else replace(work, valley=15)

    def on_all_rows(self) -> "Work":
        """The work that follows a search on a sample: no chains, unless it is thorough."""
        brief = replace(self, rounds=min(self.rounds, 1), heats=(), valley=5, candidates=2)
        return self.second_stage() if self.thorough else brief

    def only_stage(self) -> "Work":
        """The work for a score that has one form."""
        return replace(self, patience=self.patience + 1)

    def for_density(self, parents: float) -> "Work":
        """Fewer, shorter chains for a DAG with so many `parents` a node that sweeps are slow."""
        if parents <= _AMPLE_PARENTS:
            return self
        share = _AMPLE_PARENTS / parents
        heats = self.heats[: max(2, round(share * len(self.heats)))]
        return replace(self, heats=heats, length=max(2, round(share * self.length)))


_HEATS = (3, 4, 5, 6, 8, 12, 20, 40)
_EFFORTS = (
    Work(0, 0, (), 0, samples=6, valley=5, dives=0, candidates=3, cached=400),
    Work(2, 1, (4, 8), 4, samples=24, valley=25, dives=0, candidates=5, cached=1000),
    Work(5, 1, (3, 6, 12), 4, samples=48, valley=40, dives=0, candidates=6, cached=1500),
    Work(15, 3, _HEATS, 12, 200, valley=100, dives=3, candidates=8, cached=20_000, thorough=True),
    Work(40, 8, _HEATS, 30, 400, valley=300, dives=4, candidates=12, cached=50_000, thorough=True),
    Work(
        99, 20, 2 * _HEATS, 60, 999, valley=999, dives=5, candidates=20, cached=10**5, thorough=True
    ),
)


def work_for(effort: int | None, samples: int | None = None) -> Work:
    """The work for an effort from 0 to 5, with another number of `samples` if that is given."""
    effort = DEFAULT_EFFORT if effort is None else effort
    return _EFFORTS[effort] if samples is None else replace(_EFFORTS[effort], samples=samples)
