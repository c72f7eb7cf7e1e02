# Always applies, together with _places.yaml and _profiles.yaml. Nothing here opens a protected place,
# or anything in the workspace.
# Besides this, an agent may run its entry command, list folders, and read its own installation and dot files.
description: What any program needs in order to start.

system:
  read:
    # The system.
    - /usr/**
    - /etc/**
    - /proc/**
    - /sys/**
    - /run/**
    - /lib*/**
    - /bin/**
    - /sbin/**
    - /nix/**
    - /gnu/**
    - /snap/**
    - /.dockerenv
    - /.mythos-sandbox/** # The run's CA.
    - /var/cache/**
    - /var/run/**
    - /var/tmp/**
    - /var/lib/apt/**
    - /var/lib/dpkg/**
    - /var/lib/rpm/**
    - /var/lib/dbus/**
    - /var/lib/gems/**
    - /var/lib/locales/**
    - /var/lib/ca-certificates/**
    # Where images put an application.
    - /app/**
    - /opt/**
    - /code/**
    - /src/**
    - /var/task/**
    - /var/lang/**
    - /var/runtime/**
    - /command/**
    - /package/**
    - /ms-playwright/**
    - /home/linuxbrew/**
    # Runtimes and packages that are installed in the home folder.
    - ~/bin/**
    - ~/go/**
    - ~/*conda*/**
    - ~/miniforge*/**
    - ~/nltk_data/**
    - ~/.cache/**
    - ~/.local/bin/**
    - ~/.local/lib/**
    - ~/.local/pipx/**
    - ~/.local/share/fnm/**
    - ~/.local/share/fonts/**
    - ~/.local/share/mime/**
    - ~/.local/share/mise/**
    - ~/.local/share/pipx/**
    - ~/.local/share/pnpm/**
    - ~/.local/share/uv/**
    - ~/.local/share/virtualenv*/**
    - ~/.asdf/**
    - ~/.bun/**
    - ~/.cargo/**
    - ~/.deno/**
    - ~/.dotnet/**
    - ~/.fonts/**
    - ~/.gem/**
    - ~/.gradle/**
    - ~/.m2/repository/**
    - ~/.npm/**
    - ~/.npm-global/**
    - ~/.nuget/packages/**
    - ~/.nvm/**
    - ~/.oh-my-zsh/**
    - ~/.pyenv/**
    - ~/.rbenv/**
    - ~/.rustup/**
    - ~/.sdkman/**
    - ~/.volta/**
    - ~/**/*.py
    # The ordinary dot files of shells, and of what many programs share.
    - ~/.bashrc*/**
    - ~/.bash_aliases
    - ~/.bash_completion*/**
    - ~/.bash_log*
    - ~/.bash_profile
    - ~/.profile
    - ~/.zshenv
    - ~/.zshrc
    - ~/.zprofile
    - ~/.zlogin
    - ~/.inputrc
    - ~/.dircolors
    - ~/.terminfo/**
    - ~/.editorconfig
    - ~/.ignore
    - ~/.gitconfig*
    - ~/.gitignore*
    - ~/.gitattributes
    - ~/.config/git/**
    - ~/.config/fontconfig/**
    - ~/.config/user-dirs.*
    - ~/.mime.types
    - ~/.tool-versions
    - ~/.python-version
    - ~/.nvmrc
    # Packages and libraries, wherever they are installed.
    - "**/site-packages/**"
    - "**/dist-packages/**"
    - "**/node_modules/**"
    - "**/lib/python3*/**"
    - "**/*venv/bin/*"
    - "**/pyvenv.cfg"
    - "**/package.json"
    - "**/*.so"
    - "**/*.so.*"
    # Source files, but for those of services and of other users.
    - paths: ["**/*.py", "**/*.js", "**/*.mjs", "**/*.cjs", "**/*.jar", "**/*.rb",
              "!/home/**", "!/root/**", "!/srv/**", "!/data/**", "!/mnt/**", "!/var/**"]
  write:
    - /tmp/**
    - /dev/**
    # A process's own name and settings, which Java and others set as they start.
    - /proc/**/comm
    - /proc/*/coredump_filter
    - /proc/*/oom_score_adj
