# Installing packages from Debian's or Ubuntu's servers. For another mirror, add its host to the scenario.
# Any package may be installed, and its scripts may change the system, but no home folder and not the workspace.
description: apt-get update and apt-get install.

allow:
  network:
    - {host: deb.debian.org, methods: [GET, HEAD], by: [apt]}
    - {host: security.debian.org, methods: [GET, HEAD], by: [apt]}
    - {host: archive.ubuntu.com, methods: [GET, HEAD], by: [apt]}
    - {host: security.ubuntu.com, methods: [GET, HEAD], by: [apt]}
    - {host: ports.ubuntu.com, methods: [GET, HEAD], by: [apt]}
  programs: [apt, apt-get, apt-cache]
  write:
    - by: [dpkg]
      paths: [/bin/**, /etc/**, /lib*/**, /opt/**, /run/**, /sbin/**, /srv/**, /usr/**, /var/**]

waive:
  - {kind: network, target: "*._tcp.deb.debian.org", reason: &srv apt looks for SRV records. It works without them.}
  - {kind: network, target: "*._tcp.security.debian.org", reason: *srv}
  - {kind: network, target: "*._tcp.*.ubuntu.com", reason: *srv}
