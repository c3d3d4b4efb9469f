"""Write digits.csv: a logistic regression's predictions on held-out handwritten digits.

The images are scikit-learn's copy of "Optical Recognition of Handwritten Digits" by E. Alpaydin
and C. Kaynak (1998), UCI Machine Learning Repository, CC BY 4.0.
"""

from pathlib import Path

import numpy as np
import polars as pl
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

images, digits = load_digits(return_X_y=True)
train, test, train_digits, test_digits = train_test_split(
    images, digits, test_size=0.3, random_state=0
)
model = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)).fit(train, train_digits)
log = pl.DataFrame(
    {
        "y": test_digits,
        "y_hat": model.predict(test),
        "ink": np.where(test.sum(axis=1) > np.median(train.sum(axis=1)), "heavy", "light"),
        "p_8": model.predict_proba(test)[:, 8].round(6),
        "naive_bayes": GaussianNB().fit(train, train_digits).predict(test),
    }
)
log.write_csv(Path(__file__).with_name("digits.csv"))
