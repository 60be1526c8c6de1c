# The image of a Kubernetes work pool: for its worker, and for the Job of each attempt.
# Build it in a checkout of kubetrial:  docker build -f deployments/pools/Dockerfile -t IMAGE .
FROM alpine/helm:3.19.0 AS helm

FROM python:3.12-slim
COPY --from=helm /usr/bin/helm /usr/local/bin/helm
RUN --mount=type=bind,target=/source \
    pip install --no-cache-dir --constraint /source/constraints.txt '/source[workers]'
ENV HOME=/tmp DO_NOT_TRACK=1
USER 65534
WORKDIR /tmp
