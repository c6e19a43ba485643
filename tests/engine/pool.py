"""A pool of worker processes, on the port that is given. Beam's own command would listen on every interface.

Beam's would also start each job's workers from nothing, and their imports would take a third of these tests' time.
So they are forked from a process that has the libraries that are given, and none of our code.
"""

import concurrent.futures
import importlib.util
import multiprocessing.forkserver
import sys

import grpc
from apache_beam.portability.api import beam_fn_api_pb2, beam_fn_api_pb2_grpc

assert importlib.util.find_spec("beam_pipeline").origin.startswith(sys.prefix), "Workers must run the wheel."
assert not importlib.util.find_spec("launch"), "Workers must not see the checkout."

HARNESS = "apache_beam.runners.worker.sdk_worker"
WORK = f"import gc, {HARNESS} as beam; gc.freeze(); beam.SdkHarness(url, worker_id=name, state_cache_size=0).run()"


class Pool(beam_fn_api_pb2_grpc.BeamFnExternalWorkerPoolServicer):
    def __init__(self):
        self.workers = {}

    def StartWorker(self, request, _):
        names = {"url": request.control_endpoint.url, "name": request.worker_id}
        self.workers[request.worker_id] = forks.Process(target=exec, args=(WORK, names))
        self.workers[request.worker_id].start()
        return beam_fn_api_pb2.StartWorkerResponse()

    def StopWorker(self, request, _):
        if worker := self.workers.pop(request.worker_id, None):
            worker.kill()
        return beam_fn_api_pb2.StopWorkerResponse()


port, *libraries = sys.argv[1:]
forks = multiprocessing.get_context("forkserver")
forks.set_forkserver_preload([HARNESS, *libraries])
multiprocessing.forkserver.ensure_running()
server = grpc.server(concurrent.futures.ThreadPoolExecutor(8))
beam_fn_api_pb2_grpc.add_BeamFnExternalWorkerPoolServicer_to_server(Pool(), server)
server.add_insecure_port(f"127.0.0.1:{port}")
server.start()
server.wait_for_termination()
