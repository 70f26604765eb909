"""Write a synthetic CSV of streaming-service customers: python make_customers.py FILE [ROWS]

The table has five planted segments. Like a real export, it has an identifier, amounts, dates,
missing values, and a churn column to hold out.
"""

import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

# Segment order throughout: students, families, sports fans, film lovers, lapsed trials.
SEGMENT_PROPORTIONS = [0.24, 0.30, 0.18, 0.16, 0.12]
# For each column and category, its relative frequency in each segment.
CATEGORY_WEIGHTS = {
    "plan": {
        "Free trial": [6, 1, 2, 1, 80],
        "Basic": [80, 8, 10, 22, 16],
        "Family": [4, 80, 13, 7, 2],
        "Premium": [10, 11, 75, 70, 2],
    },
    "billing": {"Monthly": [90, 25, 80, 15, 97], "Yearly": [10, 75, 20, 85, 3]},
    "device": {
        "Phone": [66, 8, 22, 4, 45],
        "Laptop": [28, 5, 10, 14, 40],
        "Tablet": [3, 32, 4, 7, 8],
        "TV": [3, 55, 64, 75, 7],
    },
    "favourite_genre": {
        "Comedy": [48, 12, 8, 8, 22],
        "Anime": [38, 4, 2, 3, 8],
        "Kids": [1, 70, 2, 1, 6],
        "Sport": [6, 6, 82, 3, 12],
        "Drama": [6, 7, 5, 83, 12],
        None: [1, 1, 1, 2, 40],
    },
    "watches": {
        "Late at night": [72, 4, 10, 16, 25],
        "Afternoons": [10, 62, 6, 8, 20],
        "Evenings": [12, 20, 14, 68, 30],
        "Weekends": [6, 14, 70, 8, 25],
    },
    "payment": {
        "Card": [30, 45, 70, 48, 25],
        "Direct debit": [4, 48, 14, 46, 2],
        "Wallet": [60, 6, 14, 5, 13],
        "Voucher": [6, 1, 2, 1, 60],
    },
    "region": dict.fromkeys(["North", "South", "East", "West"], (1, 1, 1, 1, 1)),
}


def generate_customers(n_rows: int, seed: int = 0) -> pa.Table:
    """Generate `n_rows` customers. The same `seed` gives the same table."""
    rng = np.random.default_rng(seed)
    segments = rng.choice(len(SEGMENT_PROPORTIONS), n_rows, p=SEGMENT_PROPORTIONS)

    def select_by_segment(*values: float) -> np.ndarray:
        """Return each row's element of `values`, which has one element per segment."""
        return np.array(values)[segments]

    columns = {"customer_id": [f"C{number:07}" for number in rng.permutation(n_rows)]}
    for name, weights in CATEGORY_WEIGHTS.items():
        cumulative_weights = np.cumsum(list(weights.values()), axis=0)[:, segments]
        indices = (rng.random(n_rows) * cumulative_weights[-1] > cumulative_weights).sum(0)
        columns[name] = pa.array(list(weights)).take(indices)
    age = rng.normal(select_by_segment(22, 39, 36, 58, 33), select_by_segment(3, 6, 10, 9, 12))
    tenure_days = (
        rng.exponential(select_by_segment(300, 1100, 500, 1400, 40)).clip(0, 3650).astype(int)
    )
    hours = rng.gamma(4, select_by_segment(3.5, 5, 1.6, 2.4, 0.3))
    is_active = rng.random(n_rows) > select_by_segment(0, 0, 0, 0, 0.7)
    columns["age"] = age.clip(18, 90).astype(int)
    columns["joined"] = np.datetime64("2026-12-31") - tenure_days
    columns["hours_a_week"] = (hours * is_active).round(1)
    columns["churn"] = np.where(
        rng.random(n_rows) < select_by_segment(0.24, 0.05, 0.18, 0.04, 0.67), "Yes", "No"
    )
    return pa.table(columns)


if __name__ == "__main__":
    output_path = Path(sys.argv[1])
    output_path.parent.mkdir(parents=True, exist_ok=True)
    pa.csv.write_csv(
        generate_customers(int(sys.argv[2]) if len(sys.argv) > 2 else 250_000), output_path
    )
