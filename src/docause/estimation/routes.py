"""Which module answers a query that has mediators, rows of its own, a shift or any facts."""

from docause.base.errors import InputError
from docause.estimation.answer import Answer
from docause.estimation.asked import Asked


def routed(asked: Asked) -> Answer:
    """The answer in one graph. Each module is loaded only for its own queries."""
    if asked.query.mediators or asked.each_has_only_covariates:
        raise InputError(f"no estimator serves {asked.query.feature} here")
    from docause.estimation.counterfactuals.answering import counterfactual_answer

    return counterfactual_answer(asked)
