"""Sends a live run's gauges to an OpenTelemetry collector. Needs `longpole[otel]`."""

import logging
import threading
import time

from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
from opentelemetry.sdk.metrics import export
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

from longpole.analysis.gauges import Sample, samples
from longpole.analysis.summary import RunSummary
from longpole.capture.safety import THREAD_PREFIX, from_other_threads, harmless, warn_once
from longpole.version import __version__

_UNITS = {"seconds": "s", "bytes": "By", "": ""}
_TIMEOUT_SECONDS = 2
_LAST_SEND_SECONDS = 0.2
_FAILED = "cannot send metrics to OpenTelemetry, and will keep trying"


class Telemetry:
    """Has a thread of its own, and keeps only the newest figures for each name."""

    def __init__(self, endpoint: str) -> None:
        """`endpoint` is a collector's address, or "true" for OpenTelemetry's own variables."""
        url = f"{endpoint.rstrip('/').removesuffix('/v1/metrics')}/v1/metrics"
        self._exporter = OTLPMetricExporter(
            None if endpoint == "true" else url, timeout=_TIMEOUT_SECONDS
        )
        self._resource = Resource.create()
        self._changed = threading.Condition()
        self._pending: dict[str, RunSummary] = {}
        self._sending = self._closed = False
        self._reachable = True
        # The exporter logs each retry, and once is enough.
        logging.getLogger(OTLPMetricExporter.__module__).addFilter(from_other_threads)
        threading.Thread(target=self._loop, name=f"{THREAD_PREFIX}otel", daemon=True).start()

    def offer(self, summary: RunSummary) -> None:
        with self._changed:
            self._pending[summary.name] = summary
            self._changed.notify_all()

    def close(self) -> None:
        """Waits a moment for the last figures to go."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()
            self._changed.wait_for(
                lambda: not self._reachable or not (self._pending or self._sending),
                _LAST_SEND_SECONDS,
            )

    def _loop(self) -> None:
        while True:
            with self._changed:
                self._sending = False
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._pending or self._closed)
                if not self._pending:
                    return
                summaries, self._pending, self._sending = self._pending.values(), {}, True
            sent = False
            with harmless(_FAILED):
                data = self._data([sample for summary in summaries for sample in samples(summary)])
                sent = self._exporter.export(data) is export.MetricExportResult.SUCCESS
            self._reachable = sent
            if not sent:
                warn_once(_FAILED)

    def _data(self, found: list[Sample]) -> export.MetricsData:
        now = time.time_ns()
        metrics = [
            export.Metric(
                f"longpole.{gauge.name}",
                gauge.description,
                _UNITS[gauge.unit],
                export.Gauge([export.NumberDataPoint(labels, now, now, value)]),
            )
            for gauge, labels, value in found
        ]
        scope = export.ScopeMetrics(InstrumentationScope("longpole", __version__), metrics, "")
        return export.MetricsData([export.ResourceMetrics(self._resource, [scope], "")])
