"""From a query and a graph to an estimand: the ID algorithm, IDP, IDA and adjustment sets."""
