"""Keeps a tune's trials out of everything that is derived. The best of many noisy trials looks better than it is."""

import pandas as pd


def confirmed_only(
    cells: pd.DataFrame, skipped: pd.DataFrame, attempts: pd.DataFrame
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Of a tune's launches, only the one whose series the tune's own attempt names, as it does once it has finished."""
    is_own = attempts["launch"].isna() & attempts["tune"].notna()
    chosen = attempts[is_own & (attempts["series"] != attempts["tune"])].groupby("tune")["series"].last()
    if len(chosen):  # its interrupted attempts belong to that series too
        named = attempts["tune"].map(chosen).fillna(attempts["series"])
        attempts = attempts.assign(series=attempts["series"].mask(is_own, named))

    def kept(rows: pd.DataFrame) -> pd.DataFrame:
        return rows[rows["launch"].isna() | rows["series"].isin(chosen)]

    return kept(cells), kept(skipped), kept(attempts)
