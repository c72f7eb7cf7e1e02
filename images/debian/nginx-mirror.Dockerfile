# Debian with apt, and in /mirror the part of Debian's signed archive from which nginx can be installed.
ARG BASE
FROM ${BASE}
RUN rm -rf /etc/apt/sources.list.d/* \
    && echo "deb http://deb.debian.org/debian bookworm main" >/etc/apt/sources.list \
    && pwconv && apt-get update && cd /var/lib/apt/lists \
    && install -D *_InRelease /mirror/debian/dists/bookworm/InRelease \
    && /usr/lib/apt/apt-helper cat-file *_Packages* \
        | install -D /dev/stdin "/mirror/debian/dists/bookworm/main/binary-$(dpkg --print-architecture)/Packages" \
    && mkdir /mirror/debian/pool && apt-get install --quiet --quiet --print-uris nginx | tr -d "'" | while read -r url _; do \
        /usr/lib/apt/apt-helper download-file "$url" "/mirror/debian/pool/${url##*/}" || exit 1; done \
    && rm -rf /var/lib/apt/lists/*
RUN echo 'Acquire::Languages "none";' >/etc/apt/apt.conf.d/no-languages
