# The image for kuberay.yaml. This file is untested. Build it from the repository's root:
#
#     docker build -f clusters/Dockerfile -t YOUR_REGISTRY/narxsweep .
FROM python:3.14-slim

# KubeRay's health probe calls wget on an endpoint that only ray[default] serves.
RUN apt-get update && apt-get install -y --no-install-recommends wget && rm -rf /var/lib/apt/lists/*
COPY pyproject.toml README.md LICENSE /src/
COPY narxsweep /src/narxsweep
COPY conf /src/conf
COPY sweeps /src/sweeps
RUN pip install --no-cache-dir /src "ray[default]"
