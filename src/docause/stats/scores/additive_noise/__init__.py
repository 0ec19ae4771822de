"""The scores that fit a regression for each family: `nonlinear`, `copula` and `logistic`."""
