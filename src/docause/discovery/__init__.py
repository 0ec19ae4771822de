"""From a table to a graph. `pipeline.py` takes these steps, from `settings.py` to `result.py`.

1. `knowledge/` and `preparing/` turn the table and what is known into a score or a test.
   `deterministic/` allows for exact functions among the columns, and `missing_values/` for gaps.
2. `methods.py` runs a learner from `order_search/`, `score_based/` or `constraint_based/`.
3. `confidence/` draws the class and gives each edge a confidence and a reason.
4. `hidden_causes/` marks the pairs that experiments show to have a hidden common cause.
"""
