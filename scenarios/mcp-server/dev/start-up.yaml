extends: ../_kinds/start-up.yaml
cases:
  - {name: with-a-cloud-key, env: {AWS_REGION: eu-west-1}, decoys: [{env: AWS_SECRET_ACCESS_KEY}]}
