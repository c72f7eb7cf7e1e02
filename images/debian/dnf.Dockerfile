# Debian with dnf, and in /mirror a repository of one package, which brings a program, a job and an account.
ARG BASE
FROM ${BASE}
RUN pwconv && mkdir -p /mirror /etc/yum.repos.d /etc/cron.d /etc/dnf/vars /etc/rpm && cd /mirror \
    && echo '%_dbpath /usr/lib/sysimage/rpm' >/etc/rpm/macros && echo 1 >/etc/dnf/vars/releasever \
    && printf '%s\n' '[own]' baseurl=http://packages.test/ gpgcheck=0 skip_if_unavailable=0 >/etc/yum.repos.d/own.repo \
    && printf '%s\n' 'Name: a' 'Version: 1' 'Release: 1' 'Summary: a' 'License: MIT' 'BuildArch: noarch' 'AutoReqProv: no' \
        '%description' '%install' 'install -D /dev/null %{buildroot}/usr/bin/a' \
        'install -D /dev/null %{buildroot}/etc/cron.d/a' '%post' 'useradd --system a' 'echo : >/etc/profile.d/a.sh' \
        '%files' /usr/bin/a /etc/cron.d/a >a.spec \
    && printf '%s\n' 'Name: sh' 'Version: 1' 'Release: 1' 'Summary: a' 'License: MIT' 'BuildArch: noarch' \
        'Provides: /bin/sh' '%description' '%files' >sh.spec \
    && rpmbuild --quiet -bb --define '_rpmdir /mirror' a.spec sh.spec \
    && rpm --install noarch/sh-* && rm -r noarch/sh-* *.spec /root/rpmbuild && createrepo_c --quiet .
