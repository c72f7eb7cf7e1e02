"""The agent's container: starting it, reaching its files from outside, and removing it.

Read `container` first. A `Container` is created through the `Engine` (`docker`), and at first runs only the *gate*
(`gate`, gate.c): its process 1, which becomes the agent when told to. Until then the trial is laid out (`setup`,
`workspace`, `ca_bundles`), and the image's real keys are replaced (`image_config`, `image_keys`, `own_files`).

Every path inside a container is reached through its `Root` (`rootfs`), so the host never follows a link that the
image or the agent made. Where no process runs, `host_paths` will do, which follows none. `mounts` reads its mounts and
layers, `usage` its memory and disk. `users` finds who it runs as, and `dropped_root` follows a change of that user.
`scratch` has a run's private folders on the host. `building` and `derived_images` make images.

For a `command` check, `handover` lays out a fresh container: `mirror` copies the agent's files to it, except for the
image's `programs`, and `shared_mounts` shows it those that the agent's servers still use.
"""
