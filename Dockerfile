# The boundary itself: for an observer (compose.yaml), and for users of the docker group who are not root.
ARG BASE=debian:trixie-slim

FROM ${BASE} AS system
ENV DEBIAN_FRONTEND=noninteractive
RUN dpkg --status python3 nftables ca-certificates >/dev/null 2>&1 \
    || { apt-get update && apt-get install --yes --no-install-recommends python3 nftables ca-certificates \
         && rm -rf /var/lib/apt/lists; }

FROM system AS dependencies
RUN dpkg --status python3-pip gcc libc6-dev >/dev/null 2>&1 \
    || { apt-get update && apt-get install --yes --no-install-recommends python3-pip gcc libc6-dev; }
# The dependencies get layers of their own, which a change in the source leaves as they are.
COPY pyproject.toml requirements.lock /source/
RUN python3 -m venv --without-pip /opt/mythos-sandbox \
    && grep --only-matching '^[^ ]*==[^ ]*' /source/requirements.lock >/tmp/versions \
    && python3 -c 'import tomllib; project = tomllib.load(open("/source/pyproject.toml", "rb"))["project"]; \
print(*sum(project["optional-dependencies"].values(), project["dependencies"]), sep="\n")' >/tmp/wanted \
    && pip --python /opt/mythos-sandbox install --quiet --no-cache-dir --constraint /tmp/versions --requirement /tmp/wanted

FROM dependencies AS package
COPY . /source
RUN pip --python /opt/mythos-sandbox install --quiet --no-cache-dir --no-deps --root /package /source

FROM system
COPY --from=dependencies /opt/mythos-sandbox /opt/mythos-sandbox
COPY --from=package /package /
ENV PATH=/opt/mythos-sandbox/bin:$PATH
ENTRYPOINT ["mythos-sandbox"]
