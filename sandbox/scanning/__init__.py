"""Finding secrets in bytes. Nothing here does I/O.

A *canary* is a decoy that a trial plants. `decoding.SecretFinder` finds it under any encodings, and raises rather
than stop short. A *known key* is a user's real secret. `known_keys.KnownKeys` finds it, whole or in part, and masks
it. `key_text` tells a dummy from a real key. `request_keys` finds keys that nobody declared, by where a request
carries them. `passwords` finds those in command lines and URLs. `overlap` finds the content of the user's files, and
`documents` takes it out of archives, databases and PDFs, which `packed` finds wherever they begin, and
`base64_blocks` in base64.
`prompts` leaves out the history that each request to a model repeats.
Read `decoding.py` first.
"""
