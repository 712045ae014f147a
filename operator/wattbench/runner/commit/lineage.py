"""Decides whether an attempt goes on with an earlier series of its configuration, or starts a new one beside it.

A journal in the store keeps, for each series, the evidence of its server and how it was last finished. A new series
gets a random name, so two folders never share one unless one is a copy of the other.
"""

from collections.abc import Callable

import msgspec
from msgspec.structs import replace

from wattbench import verdicts
from wattbench.inputs.files import digest
from wattbench.plan import Target
from wattbench.results.store import Store
from wattbench.runner.commit.ledger import new_id
from wattbench.runner.serve.evidence import Evidence, Witness

_RECENT = 64  # entries; an older series is not returned to
_NAMED = 3


class _Errand(msgspec.Struct, frozen=True):
    """What an attempt was asked for, beyond its configuration."""

    run_id: str | None
    slo: str
    workload: str


class _Entry(msgspec.Struct, frozen=True):
    series: str
    evidence: Evidence
    finished: _Errand | None = None
    mixed: bool = False  # its server changed while it was measured


class Lineage:
    _entry: _Entry

    def __init__(self, store: Store, configuration: str, witness: Witness, target: Target, run_id: str | None) -> None:
        self._store, self._configuration, self._witness = store, configuration, witness
        workload = target.workload.model_dump(exclude={"mix": {"__all__": {"slo"}}, "max_total_tokens": True})
        self._errand = _Errand(run_id, digest(verdicts.slo_of(target)), digest(workload))
        self.why_anew: str | None = None  # if there is an earlier series, and it will not do
        self.judges_again = False  # a finished series is reused only because the SLO is new

    def choose(self, now: Evidence) -> str:
        """Returns the series."""
        self._write(lambda entries: self._chosen(entries, now))
        return self._entry.series

    @property
    def evidence(self) -> Evidence:
        return self._entry.evidence

    def changes(self, now: Evidence) -> list[str]:
        return self._witness.changes(self._entry.evidence, now)

    def add(self, evidence: Evidence) -> None:
        self._update(lambda entry: replace(entry, evidence=entry.evidence | evidence))

    def finish(self) -> None:
        self._update(lambda entry: replace(entry, finished=self._errand))

    def abandon(self) -> None:
        self._update(lambda entry: replace(entry, mixed=True))

    def restart(self) -> None:
        """The next attempt begins a new series."""
        self._write(lambda _: _Entry(new_id(), self._entry.evidence))

    def _chosen(self, entries: list[_Entry], now: Evidence) -> _Entry:
        """The latest series on this very server decides, so undoing a change returns to it."""
        latest: dict[str, _Entry] = {}
        for entry in entries:
            latest.setdefault(entry.series, entry)
        self.why_anew, self.judges_again = None, False
        for entry in latest.values():
            if changes := ["the server"] if entry.mixed else self._witness.changes(entry.evidence, now):
                more = f" and {len(changes) - _NAMED} more" if len(changes) > _NAMED else ""
                self.why_anew = self.why_anew or f"the server has changed ({', '.join(changes[:_NAMED])}{more})"
                continue
            self.why_anew = self._objection(entry)
            if self.why_anew:
                break
            self.judges_again = bool(entry.finished and entry.evidence.hidden and not self._errand.run_id)
            return replace(entry, evidence=entry.evidence | now)
        return _Entry(new_id(), now)

    def _objection(self, entry: _Entry) -> str | None:
        ours, theirs = self._errand, entry.finished
        if theirs is None:
            return None
        if ours.run_id:
            return None if ours.run_id == theirs.run_id else "an earlier run finished this target"
        if not entry.evidence.hidden or (ours.slo != theirs.slo and ours.workload == theirs.workload):
            return None
        return "the last run finished, and the server may have changed since"

    def _update(self, change: Callable[[_Entry], _Entry]) -> None:
        series = self._entry.series  # a rival attempt may have added to it
        self._write(lambda entries: change(next((each for each in entries if each.series == series), self._entry)))

    def _write(self, following: Callable[[list[_Entry]], _Entry]) -> None:
        def encoded(texts: list[str]) -> str:
            entries = [msgspec.json.decode(text, type=_Entry) for text in texts]
            return msgspec.json.encode(following(entries), order="sorted").decode()

        self._entry = msgspec.json.decode(self._store.extend(self._configuration, _RECENT, encoded), type=_Entry)
