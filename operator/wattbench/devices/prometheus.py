"""Meters a deployed service through the Prometheus that scrapes its devices.

Prometheus keeps the readings, so nothing is sampled here: it is asked once a window has ended.
"""

import time
from contextlib import suppress
from dataclasses import replace

from wattbench.api.accelerators import PowerQuery
from wattbench.devices import exporters, promql, scraped
from wattbench.devices.energy import Energy
from wattbench.devices.meter import Inventory, Sample
from wattbench.devices.promql import Prometheus, PrometheusError, QueryError, Series

HISTORY_S = 600  # in which the exporter's pace is looked for
PATIENCE_S = 150  # for an exporter too new to have shown it
_GPU_WATTS = (2, 5000)  # a wrong unit is a factor of 1,000
_SCALES = {"Watts": 1, "Joules": 1, "Millijoules": 1e-3, "Microjoules": 1e-6}


class PrometheusMeter:
    """Making one raises PrometheusError unless the query can give the service's power."""

    def __init__(self, source: PowerQuery, prometheus: Prometheus, declared_devices: int | None) -> None:
        self._source, self._prometheus, self._query = source, prometheus, source.query.strip()
        self._is_selector = promql.is_selector(self._query)
        if not self._is_selector:
            self._require_series(prometheus.since(self._query, time.monotonic() - HISTORY_S, step_s=5))
        period_s = source.interval_seconds or self._find_period_s()
        # An expression is evaluated at steps, on samples that may each be a period old by then.
        smoothing_s = 0 if self._is_selector else period_s + promql.reach_s(self._query)
        self.timing = scraped.Timing(period_s, source.unit != "Watts", smoothing_s)

        recently = time.monotonic() - 2.5 * period_s
        found = self._require_series(self._series(recently))
        raw = found if self._is_selector else self._raw(recently)
        self._check(found, raw, declared_devices)
        self._sensors, self._gpus = len(exporters.sensors(found)), _gpus(raw)
        self._first_values = _values(found)
        flags = {}
        if sharing := exporters.sharing(raw):
            flags["SharedDevice"] = f"{sharing}, and its whole power counts; use whole GPUs to compare energy"
        self.inventory = Inventory(exporters.devices(found), exporters.scope(found), flags=flags)

    def measure(self, start: float, end: float, *, is_idle: bool = False) -> tuple[list[Sample], Energy]:
        """The readings that describe the window, and its energy. It does not raise."""
        timing, usable = self.timing, start + self.timing.lag_s
        if end <= usable:
            return [], scraped.measure({}, timing, start, end)
        since = usable - 1.5 * timing.period_s
        try:
            found = _reaching(self._series(since), usable)
            raw = found if self._is_selector else _reaching(self._raw(since), usable)
        except PrometheusError as error:
            return [], Energy(unreliable=str(error))
        sensors = {name: each.points for name, each in exporters.sensors(found).items()}
        energy, gpus = scraped.measure(sensors, timing, start, end), _gpus(raw)
        if not self._is_selector and (energy.energy_j or energy.resolved_in_s):
            energy = self._lapse(raw, start, end) or energy
        if (len(sensors), gpus) != (self._sensors, self._gpus):
            counts = (gpus, self._gpus) if gpus != self._gpus else (len(sensors), self._sensors)
            why = "the query now covers {} devices, and covered {} at the start".format(*counts)
            energy = Energy(unreliable=f"{why}; check the exporters, and keep the service from scaling")
        elif not is_idle and _values(found) == self._first_values:
            energy = Energy(unreliable="the readings are the same as before any load; check the query and its exporter")
        elif (watts := energy.power_mean_w) and gpus and not _GPU_WATTS[0] <= watts <= _GPU_WATTS[1] * gpus:
            energy = Energy(unreliable=f"{gpus} GPUs do not draw {watts:,.3g} W; check endpoint.power.unit")
        scope, reading = self.inventory.scope or "query", "energy_counter_j" if timing.is_counter else "power_w"
        samples = [
            replace(Sample(when, name, scope), **{reading: value})  # type: ignore[arg-type]
            for name, points in sensors.items()
            for when, value in points
            if usable <= when <= end
        ]
        return sorted(samples, key=lambda sample: sample.time_s), energy

    def _lapse(self, raw: list[Series], start: float, end: float) -> Energy | None:
        """A sum goes on without a device that has fallen silent, and is then too low."""
        of_gpus = [each for each in raw if exporters.gpu_of(each.labels)]
        for name, each in exporters.sensors(of_gpus or raw).items():
            unit = exporters.unit_of(each.labels)
            must_change = any(value % 1 for _, value in each.points) if unit == "Watts" else bool(unit)
            if why := scraped.lapse(each.points, self.timing, start, end, must_change=must_change):
                return Energy(unreliable=f"{name}: {why}; check its exporter")
        return None

    def _series(self, start: float) -> list[Series]:
        """In joules or watts."""
        found = self._prometheus.since(self._query, start, None if self._is_selector else self.timing.period_s)
        scale = _SCALES[self._source.unit]
        return [Series(each.labels, [(when, value * scale) for when, value in each.points]) for each in found]

    def _raw(self, start: float) -> list[Series]:
        """The samples that the query is worked out from."""
        if self._is_selector:
            return self._prometheus.since(self._query, start)
        found = []
        for selector in promql.possible_selectors(self._query):
            with suppress(QueryError):
                found += self._prometheus.since(selector, start)
        return found

    def _find_period_s(self) -> float:
        while True:
            now = time.monotonic()
            series = [each.points for each in self._require_series(self._raw(now - HISTORY_S))]
            scrape_s = scraped.scrape_period_s(series)
            refresh_s = scrape_s and scraped.refresh_period_s(series, scrape_s)
            if scrape_s and refresh_s:
                return max(scrape_s, refresh_s)
            if now - min(points[0][0] for points in series) > PATIENCE_S:
                if not scrape_s:
                    raise PrometheusError(
                        "the query's series have too few samples to tell their pace; check the scrapes"
                    )
                return max(scrape_s, scraped.USUAL_PERIOD_S)
            time.sleep(min(scrape_s or 1, 5))

    def _require_series(self, found: list[Series]) -> list[Series]:
        if not exporters.sensors(found):
            remedy = "try it there. The pod of a GPU is often in the label exported_pod"
            raise PrometheusError(f"the query gives no recent reading of power at {self._prometheus.url}; {remedy}")
        return found

    def _check(self, found: list[Series], raw: list[Series], declared_devices: int | None) -> None:
        for each in found:
            if (unit := exporters.unit_of(each.labels)) not in (None, self._source.unit):
                raise QueryError(f"{each.labels['__name__']} is in {unit}, not {self._source.unit}; correct the unit")
        devices, sensors = exporters.devices(found), exporters.sensors(found)
        if devices and declared_devices not in (None, len(devices), len(sensors)):
            raise QueryError(
                f"the query covers {len(devices)} devices, and endpoint.devices is {declared_devices}; correct one"
            )
        keeps_series_apart = devices and not promql.adds_series(self._query)
        merges_repeats = any(not exporters.repeats_a_gpu(raw, labels) for labels in promql.groupings(self._query))
        if exporters.repeats_a_gpu(raw) and not (keeps_series_apart or merges_repeats):
            raise QueryError("the query adds up series that repeat a GPU; leave out the sum, and each counts once")


def _reaching(found: list[Series], moment: float) -> list[Series]:
    return [each for each in found if each.points[-1][0] >= moment]


def _gpus(found: list[Series]) -> int:
    return len({exporters.gpu_of(each.labels) for each in found} - {None})


def _values(found: list[Series]) -> set[tuple[str, float]]:
    return {(name, value) for name, each in exporters.sensors(found).items() for _, value in each.points}
