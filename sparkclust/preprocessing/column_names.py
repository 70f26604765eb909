"""Classifying a column's name as that of an identifier or of a code."""

import re
from enum import Enum, auto

from sparkclust.settings import to_snake_case


class NameKind(Enum):
    ENTITY_ID = auto()  # identifies a person or a transaction: CLIENTNUM, InvoiceNo
    CLASSIFICATION = auto()  # a standard code, even if no value repeats: zip_code, diag
    CODE = auto()  # identifies a member of a catalog: source_id, flight_number, status_code
    OTHER_ID = auto()  # an identifier or a code, depending on the cardinality: shopper_id
    NUMBER = auto()  # an identifier, a count or an ordinal: education_num, row
    OTHER = auto()


_ENTITY = (
    "(client|customer|cust|user|member|subscriber|visitor|patient|respondent|participant|person"
    "|individual|employee|emp|student|passenger|household|account|acct|invoice|order|receipt"
    "|transaction|txn|booking|ticket|session|policy|claim|loan|contract|card|phone|serial)"
)
_CATALOG = (
    "(source|type|category|status|product|item|part|model|store|shop|branch|department|dept"
    "|region|country|station|location|route|flight|train|channel|campaign|vendor|supplier)"
)
_ID, _NUMBER = "(id|key|uuid|guid)", "(number|num|nbr|no|nr)"
# Matched in order against the name's lowercase words. A known noun needs no space after it.
_PATTERNS = {
    NameKind.OTHER: r"^(n|num|number|no|count|has|is) (?!id$)|\b(of|per|total|avg|mean|sum)\b",
    NameKind.ENTITY_ID: rf"\b{_ENTITY} ?({_ID}|{_NUMBER}|code)$|^id ?{_ENTITY}$|^{_ID}$",
    NameKind.CLASSIFICATION: r"\b(zip|postal|post(?= ?code)|fips|icd|naics|mcc)( ?code)?$"
    r"|^((primary|secondary) )?(diag|diagnosis)( ?code)?$",
    NameKind.CODE: rf"\b{_CATALOG} ?({_ID}|{_NUMBER}|code)$|\b(code|sku)$|^flight$",
    NameKind.OTHER_ID: rf"\b{_ID}$|^id ",
    NameKind.NUMBER: rf"\b({_NUMBER}|index|row)$",
}


def classify_column_name(name: str) -> NameKind:
    """Classify `name` by its words, ignoring case, digits and punctuation."""
    words = " ".join(re.findall(r"[^\W\d_]+", to_snake_case(name.replace("#", " no")).lower()))
    matches = (kind for kind, pattern in _PATTERNS.items() if re.search(pattern, words))
    return next(matches, NameKind.OTHER)
