"""Where an attempt runs: all that differs between a pod and a local run."""

import os
import socket
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from wattbench.api import pod
from wattbench.api.errors import InputError
from wattbench.api.sources import FileSource
from wattbench.runner.team.calls import Team


@dataclass(frozen=True)
class Site:
    base: Path  # what the manifest's paths are relative to
    results: Path
    cache: Path | None = None
    on_cluster: bool = False
    node: str = field(default_factory=lambda: os.environ.get(pod.NODE_ENV) or socket.gethostname())
    run_id: str | None = None  # of the BenchmarkRun or the rendered Job
    queued_at: datetime | None = None
    placed_at: datetime | None = None  # when the node took the pod
    team: Team | None = None  # the pods on a target's other nodes

    def locate(self, source: FileSource) -> Path:
        if source.config_map_key_ref is None:
            return self.base / (source.path or "")
        if not self.on_cluster:
            raise InputError(
                f"configMapKeyRef {source.config_map_key_ref.name}: a local run cannot read a ConfigMap; "
                "save it as a file and give its `path`"
            )
        return Path(pod.mounted_file(source.config_map_key_ref))
