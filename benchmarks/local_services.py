"""Subprocesses for tests and benchmarks: the service and a Ray cluster, both on loopback."""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import psutil

SONOSKILL = (sys.executable, "-m", "sonoskill_clients.cli")

_RAY_HEAD_SCRIPT = """
import sys, ray
cluster = ray.init(
    "local", num_cpus=2, num_gpus=0, include_dashboard=False, object_store_memory=2**27,
    _node_ip_address="127.0.0.1", _temp_dir=sys.argv[1], logging_level=40,
)
print(cluster.address_info["gcs_address"], flush=True)
sys.stdin.read()
"""


@contextmanager
def run_server_process(
    *options: str, command: Sequence[str] = SONOSKILL
) -> Iterator[tuple[str, psutil.Process]]:
    """Run `command serve` with `options` on free loopback ports, and yield its URL and process.

    Unless `options` has `--data`, the data directory is temporary. On exit, the process's standard
    output is copied to standard error.
    """
    arguments = [*command, "serve", "--port", "0", "--osc-port", "0"]
    with (
        tempfile.TemporaryDirectory() as data_directory,
        subprocess.Popen(
            [*arguments, "--data", data_directory, *options], stdout=subprocess.PIPE, text=True
        ) as server,
    ):
        assert server.stdout is not None
        announcement = server.stdout.readline()
        try:
            (url,) = re.findall(r"https?://\S+", announcement)
            yield url, psutil.Process(server.pid)
        finally:
            server.terminate()
            print(announcement + server.stdout.read(), end="", file=sys.stderr)


@contextmanager
def run_local_ray() -> Iterator[tuple[str, dict[str, str]]]:
    """Run a Ray cluster on loopback, and yield its address and a client's environment."""
    with tempfile.TemporaryDirectory(prefix="ray") as home:
        # Even with usage reporting off, Ray asks cloud metadata services where it is running,
        # unless it finds this file.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        environment = os.environ | {
            "HOME": home,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On any system, this means loopback only.
            "RAY_AUTH_MODE": "disabled",
        }
        command, pipe = [sys.executable, "-c", _RAY_HEAD_SCRIPT, home], subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=environment) as head:
            assert head.stdout is not None
            yield head.stdout.readline().strip(), environment
