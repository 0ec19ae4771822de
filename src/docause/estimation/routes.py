"""Which module answers a query that has mediators, rows of its own, a shift or any facts."""

from docause.estimation.answer import Answer
from docause.estimation.asked import Asked


def routed(asked: Asked) -> Answer:
    """The answer in one graph. Each module is loaded only for its own queries."""
    if asked.query.mediators:
        from docause.estimation.mediation.answering import mediation_answer

        return mediation_answer(asked)
    if asked.each_has_only_covariates and asked.table is not None:
        from docause.estimation.heterogeneity.answering import conditional_effects

        if (found := conditional_effects(asked)) is not None:
            return found
    from docause.estimation.counterfactuals.answering import counterfactual_answer

    return counterfactual_answer(asked)
