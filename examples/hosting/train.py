"""Trains two versions of a classifier of handwritten digits, into the folder given."""

import sys
from pathlib import Path

import joblib
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

VERSIONS = {
    "v1": LogisticRegression(max_iter=2000),
    "v2": RandomForestClassifier(n_estimators=60, random_state=0),
}
HELD_OUT = 300

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    pixels, digits = load_digits(return_X_y=True)
    for name, model in VERSIONS.items():
        model.fit(pixels[HELD_OUT:], digits[HELD_OUT:])
        print(f"{name}: accuracy {model.score(pixels[:HELD_OUT], digits[:HELD_OUT]):.3f}")
        joblib.dump(model, folder / f"{name}.joblib")
