"""What was known of a pair of variables beforehand, in words."""

from dataclasses import dataclass

from docause.discovery.knowledge.rules import Constraints
from docause.graphs.graph import Graph


@dataclass(frozen=True)
class Citations:
    """For each pair, the user's own statements about it and where they were made."""

    graph: Graph
    constraints: Constraints

    def get(self, pair: tuple[str, str], /) -> str:
        """A sentence for each direction that is required or ruled out."""
        return " ".join(filter(None, (self._of_arrow(*pair), self._of_arrow(*pair[::-1]))))

    def _of_arrow(self, cause: str, effect: str) -> str:
        known, a, b = self.constraints, self.graph.index[cause], self.graph.index[effect]
        if known.randomised >> b & 1:
            return f"{effect} was set in every row, so nothing causes it."
        if rule := known.stated(a, b):
            return f"{cause} -> {effect} {rule.verdict} ({rule.place})."
        if known.order and known.order[a] >> b & 1 and not known.stated(b, a):
            return f"It follows from the knowledge that {effect} is before {cause}."
        return ""
