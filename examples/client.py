"""Launch a run, wait for it, import a log, gate, and load all results into pandas.

It uses the client that openapi-python-client generates from /api/v1/openapi.json, which must be on
PYTHONPATH. It reads FABRICBENCH_CONTROLLER and FABRICBENCH_TOKEN, and its argument is a log, such
as one of nccl-tests.
"""

import io
import os
import sys

import httpx
import pandas
from fabricbench_client import AuthenticatedClient, models, types
from fabricbench_client.api.analysis import gate
from fabricbench_client.api.runs import export_results, get_run, get_status, import_, launch


def stop_if_refused(response: httpx.Response) -> None:
    """Without this, each call would return an ErrorDocument in place of its answer."""
    if response.is_error:
        sys.exit(f"the controller answered {response.status_code}: {response.read().decode()}")


client = AuthenticatedClient(
    os.environ["FABRICBENCH_CONTROLLER"],
    os.environ["FABRICBENCH_TOKEN"],
    httpx_args={"event_hooks": {"response": [stop_if_refused]}},
)

spec = models.Spec(benchmarks=["host-copy"], sizes=["1MiB"])
status = launch.sync(client=client, body=models.Launch(spec=spec))
while status.state in (models.RunState.QUEUED, models.RunState.RUNNING):
    status = get_status.sync(status.id, client=client, wait_s=30)
run = get_run.sync(status.id, client=client)
print(f"launched: {run.state}, {run.measurements[0].bandwidth_gbs:.1f} GB/s")

with open(sys.argv[1], "rb") as log:
    body = types.File(payload=log.read())
imported = import_.sync(client=client, body=body, cluster="lab", label=["driver=580"])
print(f"imported: {len(imported.measurements)} results")

request = models.GateRequest(candidate=imported.id, baselines=[imported.id])
print(f"gated: {gate.sync(client=client, body=request).verdict}")

table = export_results.sync(client=client, cluster="lab")
results = pandas.read_csv(
    io.StringIO(table), parse_dates=["started_at"], dtype={"label.driver": str}
)
print(results.groupby(["label.driver", "hosts", "benchmark", "unit"]).headline.max())
