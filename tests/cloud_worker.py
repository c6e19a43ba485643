"""Runs ./pipeline.pb on two worker subprocesses. The Dataflow stand-in starts it in a job's own folder."""

import collections
import importlib.util
import json
import os
import sys
import traceback
from pathlib import Path

import grpc._server
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.portability import python_urns
from apache_beam.portability.api import beam_runner_api_pb2
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

assert importlib.util.find_spec("beam_pipeline").origin.startswith(os.getcwd())
assert not importlib.util.find_spec("launch")

listen = grpc._server._Server.add_insecure_port
grpc._server._Server.add_insecure_port = lambda server, address: listen(server, address.replace("[::]", "localhost"))

pipeline = beam_runner_api_pb2.Pipeline.FromString(Path("pipeline.pb").read_bytes())
for environment in pipeline.components.environments.values():
    environment.urn = python_urns.SUBPROCESS_SDK
    environment.payload = f"{sys.executable} -S -m apache_beam.runners.worker.sdk_worker_main".encode()
    del environment.dependencies[:]
runner = FnApiRunner()
runner._num_workers = 2
try:
    result = runner.run_via_runner_api(pipeline, PipelineOptions([]))
except Exception:
    traceback.print_exc()
    os._exit(1)
counters = collections.Counter()
for counter in result.metrics().query()["counters"]:
    if counter.key.metric.namespace == "tpuprep":
        counters[counter.key.metric.name] += counter.committed
Path("counters.json").write_text(json.dumps(counters))
