"""What `logitry fit penguins.csv --target sex` does, with pandas and statsmodels."""

import sys

import pandas as pd
from statsmodels.discrete.discrete_model import Logit

table = pd.read_csv(sys.argv[1]).dropna()
male = table.pop("sex") == "male"
result = Logit(male, pd.get_dummies(table, drop_first=True, dtype=float).assign(Intercept=1)).fit()
print(result.summary())
print("Error rate", ((result.predict() > 0.5) != male).mean())
print("Log loss", -result.llf / result.nobs)
