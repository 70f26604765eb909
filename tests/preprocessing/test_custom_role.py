"""A role is one encoder class, and may emit several features."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta

import pyarrow as pa

from sparkclust.preprocessing import role_inference
from sparkclust.preprocessing.column_encoder import FIRST_VALUE_CODE, MISSING, ColumnEncoder
from tests.tables import fit_local


@dataclass(frozen=True)
class CalendarEncoder(ColumnEncoder):
    role = "calendar"

    part: str = ""

    @classmethod
    def supports_column(cls, sample):
        return sample.parser.kind == "time"

    @classmethod
    def fit(cls, sample):
        labels = {"half": ("first", "second"), "day": ("weekday", "weekend")}
        return [cls(sample.parser, "dates", labels[part], part=part) for part in labels]

    @property
    def name(self):
        return f"{self.parser.name} ({self.part})"

    def describe_role(self, observed_cardinality):
        return self.reason

    def encode_value(self, value):
        seconds = self.parser.parse_number(value)
        if seconds != seconds:
            return MISSING
        day = datetime.fromtimestamp(seconds, UTC)
        return FIRST_VALUE_CODE + (day.month > 6 if self.part == "half" else day.weekday() > 4)


def test_a_role_with_two_features_fits_predicts_and_profiles(monkeypatch):
    classes = [CalendarEncoder, *role_inference.ENCODER_CLASSES]
    monkeypatch.setattr(role_inference, "ENCODER_CLASSES", classes)
    days = [date(2024, 1, 1) + timedelta(offset) for offset in range(364)]
    channels = ["store" if day.weekday() > 4 else "web" for day in days]
    table = pa.table({"visited": days, "channel": channels})

    model = fit_local(table, k=2, sample_rows=100)

    assert model.columnRoles["visited (half)"] == ("calendar", "dates")
    assert model.predict(table).tolist() == [int(channel == "store") for channel in channels]
    assert model.predictOne({"visited": date(2030, 6, 1), "channel": "unseen"}) == 1  # A Saturday.
    assert model.profile().clusters[1].typicalRow["visited (day)"] == "weekend"
    assert len(model.drift(table).columns) == 3
    assert model.surprisingRows(table, 1)[0].cells.keys() == {"visited", "channel"}
