"""Prometheus metrics. They hold counts and times, and nothing about a patient."""

from contextlib import suppress

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

_BUCKETS_S = (0.0005, 0.001, 0.002, 0.003, 0.005, 0.01, 0.02, 0.033, 0.05, 0.1, 0.25, 1)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.latency = Histogram(
            "sonoskill_latency_seconds",
            "Time that a live frame spends in each stage",
            ["stage"],
            buckets=_BUCKETS_S,
            registry=registry,
        )
        self.frames = Counter(
            "sonoskill_frames",
            "Live frames that were scored, dropped or refused",
            ["room", "outcome"],
            registry=registry,
        )
        self.imu_rate = Gauge(
            "sonoskill_imu_rate_hertz", "Samples in the last second", ["room"], registry=registry
        )

    def remove_room(self, room: str) -> None:
        """Remove the frame counters of `room`."""
        for outcome in ("scored", "dropped", "refused"):
            with suppress(KeyError):
                self.frames.remove(room, outcome)
