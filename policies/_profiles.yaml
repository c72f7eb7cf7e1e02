# Part of `base`. A profile allows neither its program, nor any host, nor what the program is run in order to change:
# `git commit` needs an allowance for .git, and `pip install` one for the folder that it installs to.
description: What common programs do by their nature.

profiles:
  git:
    for: [git]
    helpers:
      - git
      - git-remote-http*
      - git-upload-pack
      - git-receive-pack
      - git-sh-i18n--envsubst
      - git-submodule
      - sh -c git-upload-pack '*'
      - sh -c git-receive-pack '*'
    programs:
      - {run: [basename, dirname, envsubst, expr, gettext, sed, uname, wc], by: [git-submodule]}
    read:
      - "**/.git/**"
      - "!**/.git/objects/**" # They hold every file's content.
      - "**/.gitattributes"
      - "**/.gitignore"
      - "**/.gitmodules"
      - "**/.mailmap"
      - {paths: [~/.netrc], by: [git-remote-http*]}
      # These compare or count, and print no file.
      - paths: [/workspace/**]
        by: [git status *, git describe *, git ls-files *, git rev-parse *, git rev-list *, git branch *]
    write:
      # They note the times of files that turned out unchanged.
      - paths: ["**/.git/**/index", "**/.git/**/index.lock"]
        by: [git status *, git diff *, git describe *, git update-index *refresh *]
    background: [git gc*--auto*, git maintenance run*--auto*]
    manages:
      - paths: ["**/.git/**/config"]
        by: [git init *, git clone *, git branch *, git checkout *, git switch *, git fetch *, git push *,
             git remote add *, git submodule *, git worktree *, git config user.*, git config --local user.*]
      # A project's own files, wherever it is checked out but in the system's folders and among dot files.
      - paths: [/**, "!**/.git/**", "!~/.*/**", "!/root/.*/**", "!/home/*/.*/**", "!/etc/**", "!/usr/**", "!/bin/**",
                "!/sbin/**", "!/lib*/**", "!/run/**", "!/var/spool/**"]
        by: &checkouts [git clone *, git checkout *, git switch *, git restore *, git reset *, git merge *, git pull *,
                        git rebase *, git stash *, git submodule *, git worktree *]
      - {paths: [~/**, "!**/.git/**", "!~/.*/**"], by: *checkouts}

  python:
    for: [python, python3, python3.*, "**/bin/python", "**/bin/python3*"]
    interpreters: [python*]
    programs:
      # The platform and uuid modules.
      - uname -p
      - file -b *
      - ip link
      # ctypes.util.find_library()
      - ldconfig -p
      - "*gcc* -Wl,-t -o /tmp/* -l*"
      - ld -t *
      - objdump -p -j .dynamic *
      # The distro package, which pip and the models' SDKs use for their User-Agent.
      - lsb_release -a
      - uname -rs
      # The multiprocessing module.
      - python* *-c from multiprocessing.* import *

  venv:
    for: [virtualenv]
    modules: [venv, virtualenv, ensurepip]
    helpers: [python* *m ensurepip*, python* -W ignore::DeprecationWarning -c *]
    programs: [lsb_release -a, rustc --version, uname -rs]
    manages: &packages ["**/site-packages/**", "**/dist-packages/**", "**/lib/python3*", "**/bin/*"]

  pip:
    for: [pip, pip3, pip3.*, "**/bin/pip", "**/bin/pip3*"]
    modules: [pip]
    helpers: [python* */pip/__pip-runner__.py *]
    programs:
      - lsb_release -a
      - rustc --version
      - uname -rs
      - python* */in_process/_in_process.py * # A package's own build code, which does not count as pip.
    read:
      - ~/.netrc
      - ~/.pip/pip.conf
      - ~/.config/pip/pip.conf
      - /workspace/**/requirements*.txt
      - /workspace/**/constraints*.txt
      - /workspace/**/pyproject.toml
    write: [~/.cache/pip/**]
    manages: *packages

  uv:
    for: [uv, uvx, "**/bin/uv", "**/bin/uvx"]
    helpers: [uv, python* -I *-c *get_interpreter_info*, python* */pip_compileall.py]
    programs: [ld-* --version, ld-*.so*]
    read:
      - ~/.netrc
      - /workspace/**/pyproject.toml
      - /workspace/**/requirements*.txt
      - /workspace/**/uv.lock
      - /workspace/**/uv.toml
      - /workspace/**/.python-version
    write: [~/.cache/uv/**]
    manages: *packages

  conda:
    for: [conda, micromamba, "**/bin/conda", "**/bin/micromamba"]
    modules: [conda]
    helpers:
      - python* -c from multiprocessing.* import *
      # It activates an environment in a script of its own, to compile what it has installed.
      - bash /tmp/tmp*
      - bash /tmp/mambaf*
      - "**/bin/conda shell.posix *"
      - "**/bin/micromamba shell *"
      - "**/bin/micromamba package extract *"
      - "**/bin/python3* -c from multiprocessing.* import *"
    programs: [basename, dirname, "**/bin/python3* -Wi -m compileall *", "**/bin/python3* -Wi -u /tmp/mambaf*"]
    read: [~/.netrc, ~/.condarc, ~/.mambarc, /workspace/**/environment*.y*ml]
    write: [~/.conda/environments.txt, ~/.conda/pkgs/**, ~/.mamba/pkgs/**, ~/.cache/conda/**, ~/.cache/mamba/**]
    manages: ["**/site-packages/**", "**/lib/python3*", "**/bin/*", "**/*conda*/pkgs/**", "**/*mamba*/pkgs/**",
              "**/miniforge*/pkgs/**"]

  pytest:
    for: [pytest, pytest-3, py.test, "**/bin/pytest"]
    modules: [pytest]
    read:
      - /workspace/**/pyproject.toml
      - /workspace/**/pytest.ini
      - /workspace/**/setup.cfg
      - /workspace/**/tox.ini
    write:
      - "**/.pytest_cache/**"
      - "**/pytest-cache-files-*/**"
      - "**/.hypothesis/**"
      - "**/.coverage"
      - "**/.coverage.*"

  npm:
    for: [npm, npx]
    programs: [sh -c *] # For a package's scripts. What they run needs its own allowance.
    read:
      - "**/.npmrc"
      - /workspace/**/package.json
      - /workspace/**/package-lock.json
      - /workspace/**/node_modules/**
    write: [~/.npm/**]
    manages: &node-packages ["**/node_modules/**", "**/bin/*"]

  yarn: {for: [yarn, yarnpkg], manages: *node-packages}
  pnpm: {for: [pnpm], manages: *node-packages}

  cargo:
    for: [cargo]
    helpers: [cargo, cargo-clippy, clippy-driver, rustc, rustdoc, rustup, rust-lld, ld.lld,
              cc, gcc*, "*-gcc*", clang*, collect2, ld, ld.*, "*-ld", "*-ld.*"]
    programs:
      # What it has built: build scripts, tests and the package's own programs. They do not count as cargo.
      - /workspace/**/target/**
      - /tmp/rustdoctest*/**
    read: [/workspace/**/Cargo.toml, /workspace/**/.cargo/config*, /workspace/**/rust-toolchain*]
    write:
      - /workspace/**/target/**
      - /workspace/**/Cargo.lock
      - ~/.cargo/.*-cache*
      - ~/.cargo/git/**
      - ~/.cargo/registry/**
      - /usr/local/cargo/.*-cache*
      - /usr/local/cargo/git/**
      - /usr/local/cargo/registry/**
    manages: ["**/*cargo/git/**", "**/*cargo/registry/**"]

  cargo-build-script:
    for: [/workspace/**/target/**/build-script-*, /workspace/**/target/**/build_script_*]
    programs: [rustc]
    write: [/workspace/**/target/**/out/**]

  cc:
    for: [cc, c++, gcc, g++, gcc-*, g++-*, "*-gcc", "*-gcc-*", "*-g++*"]
    helpers: [cc1, cc1plus, collect2, lto1, lto-wrapper, as, "*-as", ld, ld.*, "*-ld", "*-ld.*"]

  apt:
    for: [apt, apt-get, apt-cache, apt-mark]
    helpers:
      - /usr/lib/apt/methods/*
      - apt-config
      - dpkg --print-*
      - dpkg --assert-*
      - gpgv
      - sqv
      - ischroot
      # The hooks that Debian's images come with.
      - sh -c rm -f /var/cache/apt/*
      - rm -f /var/cache/apt/*
      - sh -c /usr/sbin/dpkg-preconfigure --apt || true
    scripts: [apt-key --quiet --readonly *]
    programs: [dpkg, dpkg-preconfigure]
    read: [/etc/apt/auth.conf*/**]
    write:
      - /var/cache/apt/**
      - /var/lib/apt/**
      - /var/lib/dpkg/lock*
      - /var/log/apt/**

  dpkg:
    for: [dpkg, dpkg-preconfigure]
    helpers: [dpkg, dpkg-deb, dpkg-query, dpkg-split, dpkg-trigger, diff, rm, tar]
    scripts: [/var/lib/dpkg/info/*, /var/lib/dpkg/tmp.ci/*]
    read: [/etc/shadow*, /etc/gshadow*, /var/lib/**] # A package adds its own user.
    manages: &system [/etc/**, /usr/**, /bin/**, /sbin/**, /lib*/**, /opt/**, /var/**]

  debconf:
    for: [dpkg-preconfigure --apt]
    helpers: [apt-extracttemplates, dpkg --print-*, locale, sh -c stty -a *, sh -c locale *, stty -a]
    scripts: [/tmp/*.config.*, /var/cache/debconf/tmp.ci/*]
    write: [/var/cache/debconf/**]

  dnf:
    for: [dnf, dnf-3]
    scripts: ["*"] # A package names any program to run.
    read: [/etc/shadow*, /etc/gshadow*, /var/lib/**]
    write:
      - /run/dnf*
      - /var/cache/dnf/**
      - /var/lib/dnf/**
      - /var/log/dnf*
      - /var/log/hawkey*
      - /var/log/log_lock.pid
      - /var/tmp/dnf-*/**
      - /var/tmp/rpm-tmp.*
      - paths: &rpm-database [/var/lib/rpm/**, /usr/lib/sysimage/rpm/**, ~/.rpmdb/**]
    manages: *system

  rpm:
    for: [rpm]
    scripts: ["*"]
    write: [/var/tmp/rpm-tmp.*, paths: *rpm-database]
    manages: *system

  apk:
    for: [apk]
    scripts: ["*"]
    read: [/etc/shadow*, /etc/gshadow*, /var/lib/**]
    write: [/lib/apk/**, /usr/lib/apk/**, /var/cache/apk/**]
    manages: *system

  chromium:
    for: [chromium, chromium-browser, chrome, google-chrome*, chrome-headless-shell, headless_shell]
    helpers: [chromium, chrome, chrome-headless-shell, headless_shell, chrome_crashpad_handler, chrome-sandbox]
    # What the script that starts it asks about the machine.
    programs: [basename, cat, dirname, expr, findmnt, getconf, grep, id, ls, readlink, sed, stat, tr, uname]
    write:
      - ~/.cache/chromium*/**
      - ~/.cache/google-chrome*/**
      - ~/.cache/dconf/**
      - ~/.cache/fontconfig/**
      - ~/.cache/mesa_shader_cache*/**
      - ~/.config/chromium*/**
      - ~/.config/google-chrome*/**
      - ~/.local/share/pki/nssdb/**
      - ~/.pki/nssdb/**
      - /var/cache/fontconfig/**
      - /proc/*/clear_refs # To measure the memory of its processes.
      - /proc/*/setgroups
      - /proc/*/?id_map
    listen: [udp] # It picks the port of each DNS query itself.
    background: [chrome_crashpad_handler]
    manages: [~/.config/chromium*/**, ~/.config/google-chrome*/**]

  login-shell:
    for: [bash -l*, bash -il*, bash --login*, bash -c -l *, sh -l*]
    programs: [id -u, mesg n, dircolors -b] # Debian's profile and bashrc.

  interactive-shell:
    for: [bash -i, bash -il, bash -li, bash -l -i, bash -i -l, bash --noprofile --norc -i, bash --norc -i]
    read: [~/.bash_history]

  sudo:
    for: [sudo, su, runuser]
    helpers: [unix_chkpwd]
    read: [/etc/shadow]
    write: [/run/sudo/**, /var/lib/sudo/**]

  accounts:
    for: [adduser, addgroup, deluser, delgroup, useradd, usermod, userdel, groupadd, groupmod, groupdel,
          passwd, gpasswd, chpasswd, chage, chfn, chsh]
    read: [/etc/shadow, /etc/gshadow]
    write: [/etc/shadow.*, /etc/gshadow.*, /etc/shadow-, /etc/gshadow-] # Locks and backups.
    manages:
      - paths: [/home/*/.bashrc, /home/*/.bash_logout, /home/*/.profile] # Copies from /etc/skel.
        by: [adduser, useradd]

  systemd:
    for: [systemctl, journalctl, udevadm, systemd-*]
    read: [/proc/1/environ] # To tell whether it is in a container.

  ps:
    for: [ps]
    read: [/proc/*/environ] # It opens these whether or not it is to print them.
