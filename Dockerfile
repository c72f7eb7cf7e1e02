# The boundary itself: for an observer (compose.yaml), and for users of the docker group who are not root.
ARG BASE=debian:trixie-slim

FROM ${BASE} AS system
ENV DEBIAN_FRONTEND=noninteractive
RUN dpkg --status python3 nftables ca-certificates >/dev/null 2>&1 \
    || { apt-get update && apt-get install --yes --no-install-recommends python3 nftables ca-certificates \
         && rm -rf /var/lib/apt/lists; }

FROM system AS building
RUN dpkg --status python3-pip gcc libc6-dev >/dev/null 2>&1 \
    || { apt-get update && apt-get install --yes --no-install-recommends python3-pip gcc libc6-dev; }
COPY . /source
RUN python3 -m venv --without-pip /opt/mythos-sandbox \
    && grep --only-matching '^[^ ]*==[^ ]*' /source/requirements.lock >/tmp/versions \
    && pip --python /opt/mythos-sandbox install --quiet --no-cache-dir --constraint /tmp/versions \
        '/source[observer,cluster,pkcs11]'

FROM system
COPY --from=building /opt/mythos-sandbox /opt/mythos-sandbox
ENV PATH=/opt/mythos-sandbox/bin:$PATH
ENTRYPOINT ["mythos-sandbox"]
