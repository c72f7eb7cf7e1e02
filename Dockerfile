# The boundary's image: for an observer (compose.yaml), and for users who have only a Docker socket.
# The installed package builds it too, with Docker's classic builder.
ARG BASE=debian:trixie-slim

FROM ${BASE} AS system
ENV DEBIAN_FRONTEND=noninteractive
RUN dpkg --status python3 nftables ca-certificates >/dev/null 2>&1 \
    || { apt-get update && apt-get install --yes --no-install-recommends python3 nftables ca-certificates \
         && rm -rf /var/lib/apt/lists; }

FROM system AS tools
RUN dpkg --status python3-pip gcc libc6-dev >/dev/null 2>&1 \
    || { apt-get update && apt-get install --yes --no-install-recommends python3-pip gcc libc6-dev; }

# Only a change in these two lists installs the dependencies again.
FROM tools AS lists
COPY pyproject.toml requirements.lock /source/
RUN mkdir /lists && grep --only-matching '^[^ ]*==[^ ]*' /source/requirements.lock >/lists/versions \
    && python3 -c 'import tomllib; project = tomllib.load(open("/source/pyproject.toml", "rb"))["project"]; \
print(*sum(project["optional-dependencies"].values(), project["dependencies"]), sep="\n")' >/lists/wanted

FROM tools AS dependencies
COPY --from=lists /lists /lists
RUN python3 -m venv --without-pip /opt/mythos-sandbox \
    && pip --python /opt/mythos-sandbox install --quiet --no-cache-dir --constraint /lists/versions --requirement /lists/wanted \
    && cd /opt/mythos-sandbox && echo /source >"$(echo lib/python3*/site-packages)/mythos-sandbox.pth" \
    && printf '#!/opt/mythos-sandbox/bin/python\nfrom sandbox.cli.main import script\nscript()\n' >bin/mythos-sandbox \
    && chmod +x bin/mythos-sandbox

FROM tools AS package
COPY . /source
RUN cd /source && python3 -P sandbox/host/programs.py && python3 -m sandbox.runner.remote.sources \
    && python3 -m compileall -q -x lanes/ sandbox && chmod -R a+rX .

FROM system
COPY --from=dependencies /opt/mythos-sandbox /opt/mythos-sandbox
ENV PATH=/opt/mythos-sandbox/bin:$PATH
ENTRYPOINT ["mythos-sandbox"]
COPY --from=package /source /source
