ARG BASE=debian:bookworm-slim
FROM ${BASE}
ARG PACKAGES
RUN apt-get update && apt-get install --yes --no-install-recommends ${PACKAGES} && rm -rf /var/lib/apt/lists/*
