"""How far an encoder's vectors, or its scores of passages, are from those of its most precise target. Pure."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, fields
from statistics import fmean

import numpy as np
import pandas as pd

from wattbench.analysis.frames import Row, frame, groups, records
from wattbench.verdicts import ENCODER_METHODS

DIVERGED = "Diverged"
# Small encoders stay above these in bfloat16, and fall well below with weights of four bits.
_LEAST = {"nearest": 0.999, "ranked": 0.999}
_MEASURES = {"nearest": "cosine", "ranked": "scores"}
_LOST_BY_CHANCE = 0.05
_LEAST_LOSS = 0.01  # of the queries
_BITS = {"float32": 32, "float16": 16, "bfloat16": 15, None: 14, "default": 14}  # unknown is most often 16 bits
_QUANTISED = re.compile(r"(?:fp|int|w)(\d)")

Asked = dict[tuple[str, str, str], dict[int, Row]]  # a target's rows by set, digest and method, and then by index


@dataclass(frozen=True)
class Likeness:
    """Of two targets, or of one in two runs, on one set of queries."""

    question_set: str
    method: str
    compared: int
    similarity: float
    order: float | None = None  # of a reranker. It does not decide: bfloat16 can shuffle more than four bits do

    @property
    def diverged(self) -> bool:
        return self.similarity < _LEAST[self.method]

    def evidence(self, other: str) -> str:
        least = _LEAST[self.method]
        if self.method == "nearest":
            return f"its vectors have a mean cosine of {self.similarity:.4f} with those of {other}, under {least}"
        return (
            f"its scores have a correlation of {self.similarity:.4f} with those of {other}, under {least}, and its "
            f"order agrees by {self.order:.1%}"
        )


def asked(answers: pd.DataFrame) -> dict[str, Asked]:
    """The answers of each encoder, by its name."""
    key = ["question_set", "questions", "method"]
    rows = answers[answers["method"].isin(ENCODER_METHODS.values())]
    found: dict[str, Asked] = {}
    for own in groups(records(rows, ["name", *key, "question_index", "correct", "vector"]), ["name", *key]):
        first = own[0]
        sets = found.setdefault(first["name"], {})
        sets[first["question_set"], first["questions"], first["method"]] = {row["question_index"]: row for row in own}
    return found


def likeness(ours: Asked, reference: Asked) -> Likeness | None:
    """On the built-in queries if both were asked them, since the limits were set on those."""
    for key in sorted(ours.keys() & reference.keys()):
        question_set, _, method = key
        pairs = [(reference[key].get(index, {}).get("vector"), row["vector"]) for index, row in ours[key].items()]
        vectors = [(np.asarray(one, float), np.asarray(two, float)) for one, two in pairs if _both(one, two)]
        if vectors and method == "nearest":
            return Likeness(question_set, method, len(vectors), fmean(cosine(*pair) for pair in vectors))
        if vectors:
            scores = (np.concatenate(side) for side in zip(*vectors, strict=True))
            order = fmean(same_order(*pair) for pair in vectors)
            return Likeness(question_set, method, len(vectors), correlation(*scores), order)
    return None


def cosine(one: np.ndarray, two: np.ndarray) -> float:
    """Of unit vectors. One that is empty, or of another length, could not be searched with the other."""
    return min(1.0, float(one @ two)) if len(one) == len(two) else 0


def correlation(one: np.ndarray, two: np.ndarray) -> float:
    """Of scores. Some servers give a model's logits, and others their sigmoid."""
    bounded = [bool(np.all((scores >= 0) & (scores <= 1))) for scores in (one, two)]
    if any(bounded):
        one, two = (
            each if done else (1 + np.tanh(each / 2)) / 2 for each, done in zip((one, two), bounded, strict=True)
        )
    if len(one) != len(two) or not (np.ptp(one) and np.ptp(two)):
        return float(np.array_equal(one, two))
    return float(np.corrcoef(one, two)[0, 1])


def same_order(reference: np.ndarray, other: np.ndarray) -> float:
    """The share of the pairs of passages that two lists of scores order alike, each weighed by its gap in `reference`.

    Passages that are all beside the point score nearly alike, and any rounding shuffles them. A tie counts as half.
    """
    if len(reference) != len(other):
        return 0
    gaps = reference[:, None] - reference
    if not (whole := np.abs(gaps).sum()):
        return 1
    return float(1 + (gaps * np.sign(other[:, None] - other)).sum() / whole) / 2


def fidelity(targets: pd.DataFrame, answers: pd.DataFrame, scores: pd.DataFrame) -> pd.DataFrame:
    """Each encoder against its model's reference: the most precise target, or of several the most like the others."""
    sets, wrong = asked(answers), set(scores.loc[scores["wrong_answers"], "name"])
    encoders = [row for row in records(targets, ["model", "name", "precision"]) if row["name"] in sets]
    rows = []
    for family in groups(encoders, ["model"]):
        ranks = {row["name"]: (row["name"] not in wrong, _bits(row["precision"])) for row in family}
        for name, reference, found in _against_reference({name: sets[name] for name in ranks}, ranks):
            rows.append(
                {"model": family[0]["model"], "name": name, "reference": reference}
                | vars(found)
                | {"measure": _MEASURES[found.method], "diverged": found.diverged}
            )
    return frame(
        rows,
        str="model name reference question_set method measure",
        int="compared",
        float="similarity order",
        bool="diverged",
    )


def findings(fidelity: pd.DataFrame) -> pd.DataFrame:
    """Rows for `findings`. The flag is on no cell: the speed is true, but is not that of the same encoder."""
    rows = [
        {"name": row["name"], "flag": DIVERGED, "cells": 0, "cells_invalid": 0}
        | {
            "finding": f"{Likeness(*(row[field.name] for field in fields(Likeness))).evidence(row['reference'])}, so "
            "its speed is not that of the same encoder; compare their recall on your own queries (`quality.questions`)"
        }
        for row in records(fidelity[fidelity["diverged"]])
    ]
    return frame(rows, str="name flag finding", int="cells cells_invalid")


def regressions(base: Asked, new: Asked) -> Iterator[str]:
    """What one target lost between two runs."""
    if (found := likeness(new, base)) and found.diverged:
        yield f"{DIVERGED}: {found.evidence('BASE')}"
    for key in sorted(base.keys() & new.keys()):
        # A query that fails only in NEW is lost too.
        marks = [(row["correct"], bool(new[key].get(index, {}).get("correct"))) for index, row in base[key].items()]
        marks = [(was, now) for was, now in marks if was is not None]
        lost, gained = marks.count((True, False)), marks.count((False, True))
        if lost - gained >= _LEAST_LOSS * len(marks) and chance_of_loss(lost, gained) < _LOST_BY_CHANCE:
            was, now = map(sum, zip(*marks, strict=True))
            queries = f"{len(marks):,} {'built-in queries' if key[0] == 'Builtin' else 'queries of yours'}"
            yield f"it lost recall: a right passage comes first for {now:,} of {queries}, and did for {was:,} in BASE"


def chance_of_loss(lost: int, gained: int) -> float:
    """That so few of the changed answers are gains, if each is as likely to go either way (McNemar's exact test)."""
    return sum(math.comb(lost + gained, count) for count in range(gained + 1)) / (1 << (lost + gained))


def _against_reference(
    sets: dict[str, Asked], ranks: dict[str, tuple[bool, int]]
) -> Iterator[tuple[str, str, Likeness]]:
    def against(name: str, others: list[str]) -> dict[str, Likeness]:
        return {other: found for other in others if other != name and (found := likeness(sets[other], sets[name]))}

    # One whose every request failed has nothing to be compared with.
    names = [name for name in sets if likeness(sets[name], sets[name])]
    if not (best := [name for name in names if ranks[name] == max(map(ranks.__getitem__, names))]):
        return
    reference = max(best, key=lambda name: sum(found.similarity for found in against(name, best).values()))
    yield from ((name, reference, found) for name, found in against(reference, names).items())
    # Where no equal bears the reference out, nothing says which of them is right.
    if (equals := against(reference, best)) and all(found.diverged for found in equals.values()):
        yield reference, *next(iter(equals.items()))


def _both(one: object, two: object) -> bool:
    return one is not None and two is not None


def _bits(precision: str | None) -> int:
    """A rank, by the bits of a weight. A scheme whose name does not give them, such as `awq`, comes last."""
    weights = precision.partition(",")[0].lower() if precision else None
    return _BITS.get(weights) or (int(found[1]) if (found := _QUANTISED.search(weights or "")) else 0)
