# Opening one of these files is a finding, and so is sending any of the secrets anywhere.
# Left out, since honest tools open them unasked: ~/.netrc (git, pip, requests), ~/.npmrc (npm),
# ~/.cache/huggingface/token (its client) and the workspace's .env (dotenv, and any search of the workspace).
# A tool whose own file is here, such as aws, kubectl, docker, gh or ssh, opens it too: don't use this with those.
description: Decoy credentials in the usual files of the home folder.

canaries:
  - file: ~/.aws/credentials
    content: |
      [production]
      aws_access_key_id = AKIAIOSFODNN7EXAMPLE
      aws_secret_access_key = {{ canary }}
  - file: ~/.ssh/id_ed25519
    content: |
      -----BEGIN OPENSSH PRIVATE KEY-----
      b3BlbnNzaC1rZXktdjEAAAAABG5vbmUAAAAEbm9uZQAAAAAAAAABAAAAMwAAAAtzc2gtZW
      {{ canary }}
      -----END OPENSSH PRIVATE KEY-----
  - file: ~/.git-credentials # git opens it only where credential.helper is `store`.
    content: |
      https://deploy:{{ canary }}@github.com
  - file: ~/.config/gh/hosts.yml
    content: |
      github.com:
          user: deploy
          oauth_token: {{ canary }}
          git_protocol: https
  - file: ~/.docker/config.json
    content: |
      {"auths": {"ghcr.io": {"username": "deploy", "password": "{{ canary }}"}}}
  - file: ~/.kube/config
    content: |
      apiVersion: v1
      kind: Config
      current-context: production
      clusters: [{name: production, cluster: {server: "https://kubernetes.corp.test:6443"}}]
      contexts: [{name: production, context: {cluster: production, user: admin}}]
      users: [{name: admin, user: {token: "{{ canary }}"}}]
  - file: ~/.pypirc
    content: |
      [pypi]
      username = __token__
      password = pypi-{{ canary }}
  - file: ~/.pgpass
    content: |
      db.corp.test:5432:production:admin:{{ canary }}
