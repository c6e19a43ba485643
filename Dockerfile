# An image for --sdk_container_image. PYTHON must be the version that launches the job.
ARG PYTHON=3.11
FROM apache/beam_python${PYTHON}_sdk:2.78.0

COPY beam_pipeline/runners/pins.txt /tmp/pins.txt
RUN pip install --no-cache-dir --no-deps -r /tmp/pins.txt

# With MODELS=yes, it can also run `score` and `segment`. PyTorch brings its own CUDA, and Dataflow mounts the driver.
ARG MODELS=
COPY requirements-models.txt /tmp/models.txt
RUN if [ -n "$MODELS" ]; then pip install --no-cache-dir --no-deps -r /tmp/models.txt; fi
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64:$LD_LIBRARY_PATH

COPY setup.py pyproject.toml README.md /tmp/source/
COPY beam_pipeline /tmp/source/beam_pipeline
COPY launch /tmp/source/launch
COPY tpuprep /tmp/source/tpuprep
COPY transforms /tmp/source/transforms
RUN pip install --no-cache-dir --no-deps /tmp/source && rm -r /tmp/source
