"""Real keys and tokens: put in on the way out, and taken out on the way back.

The agent holds only *placeholders*. A *key* is a secret that the scenario declares, and a *token* is one that a host
hands out during the trial, in reply to a *login*. Read `swap` first: it does both directions for one request.

`keyring` holds a trial's keys, and tells them from a key that the agent brought. `tokens` says which hosts may get a
real token, `logins` recognises logins and their replies, and `signing` signs again for AWS and Google. `scrubbing`
takes secrets out of responses, and `echoes` finds them there when a server has escaped, cut or encoded them.
"""
