"""A review: questions of order, one after another, with the graph learned again after each."""

from dataclasses import replace
from typing import Unpack

from docause.api.answers import answer_model
from docause.api.models import costs_for, learned_or_given
from docause.api.options import Keywords, Options
from docause.api.sources import Opened
from docause.base.errors import InputError
from docause.base.threads import Progress
from docause.design.questions import Question, order_questions
from docause.discovery.knowledge.rules import Knowledge, Rule
from docause.discovery.knowledge.text import parse_knowledge, quoted
from docause.discovery.result import Discovery
from docause.estimation.answer import Answer
from docause.identification.query_parser import parse_query

_LARGEST_GROUP = 8


class Review:
    """What has been said so far, and the graph that follows from it."""

    def __init__(
        self, source: Opened, kept: Knowledge, question: str | None, **keywords: Unpack[Keywords]
    ) -> None:
        if source.model is not None or source.sites is not None:
            raise InputError("a review learns again after each answer, so it needs a table")
        self._source, self._options = source, Options.of(keywords)
        self._query = None if question is None else parse_query(question)
        given = self._options.settings.knowledge
        stated = source.study.learn().constraints if source.study and given is None else None
        earlier = [rule for rule, _, _ in stated.sources] if stated else []
        rules = (*kept.rules, *earlier, *self._options.settings.known.rules)
        self._rules = list({replace(rule, place=""): rule for rule in rules}.values())
        self._unknown: list[Question] = []
        self._singly: set[str] = set()
        self.found = self._learned(self._rules, self._options.progress)

    def next_question(self) -> tuple[str, list[str]] | None:
        """A variable of the best question, and the others that it is worth asking about at once."""
        seed = self._options.settings.seed
        if not (ranked := order_questions(self.found, self._query, seed, self._unknown)):
            return None
        first = ranked[0]
        groups = {
            one: [b if a == one else a for a, b in ranked if one in (a, b)][:_LARGEST_GROUP]
            for one in first
            if one not in self._singly
        }
        named = self._query is not None and {*first} <= {*self._query.variables}
        one = max(groups, key=lambda name: len(groups[name]), default=None)
        return (first[0], [first[1]]) if one is None or named else (one, groups[one])

    def tell(self, earlier: list[str], later: list[str], progress: Progress) -> None:
        """Take an answer and learn again. One that contradicts the others changes nothing."""
        rules = [*self._rules, Rule("before", tuple(later), tuple(earlier), "the review")]
        self.found, self._rules = self._learned(rules, progress), rules

    def skip(self, one: str, others: list[str]) -> None:
        """Never ask these again."""
        self._unknown += [(one, other) for other in others]

    def ask_singly(self, one: str) -> None:
        """Ask of this variable only in pairs."""
        self._singly.add(one)

    def answer(self) -> Answer:
        """The query's answer as things stand."""
        assert self._query is not None
        found, seed = self.found, self._options.settings.seed
        return answer_model(found, self._query, found.table, costs_for(found, None), seed)

    def extends(self, text: str) -> bool:
        """Whether statements in our form may follow this text, which in Tetrad's they may not."""
        try:
            return parse_knowledge(f"{text}\n\na before b").rules[-1].kind == "before"
        except (InputError, IndexError):
            return False

    def text(self, start: int = 0) -> str:
        """The knowledge from this rule on, a statement on each line."""
        return "".join(f"{_statement(rule)}\n" for rule in self._rules[start:] if rule.effects)

    def _learned(self, rules: list[Rule], progress: Progress) -> Discovery:
        settings = replace(self._options.settings, knowledge=Knowledge(tuple(rules)))
        found = learned_or_given(self._source, Options(self._options.reading, settings, progress))
        assert isinstance(found, Discovery)
        return found


def _statement(rule: Rule) -> str:
    causes, effects = (", ".join(map(quoted, names)) for names in (rule.causes, rule.effects))
    if rule.orders:
        return f"{effects} before {causes}"
    return f"{'require' if rule.kind == 'required' else 'forbid'} {causes} -> {effects}"
