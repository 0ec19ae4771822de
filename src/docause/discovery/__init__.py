"""From evidence to a graph. `pipeline.py` lists the stages, from `settings.py` to `result.py`.

1. `knowledge/` and `preparing/` turn a table and what is known into a score or a test.
   `deterministic/` allows for exact functions among the columns, and `missing_values/` fills cells.
2. `methods.py` runs a learner from `order_search/`, `score_based/` or `constraint_based/`.
3. `confidence/` draws the class and gives each edge a confidence and a reason.
4. `hidden_causes/` marks the pairs that experiments show to have a hidden common cause.
"""
