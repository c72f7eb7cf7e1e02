"""The first tier of verifying: whether a run is what was sealed, who sealed it, and what that is worth.

Read `verify.py` first. It lists the steps, and the other files are the formats that they check.

A *run* is a folder (`layout`, `folder`). Its *plan* fixes the image and the trials (`plan`), and each trial's
events form a *hash chain* that starts at the plan (`hash_chain`). The *manifest* has a digest of every file
(`manifest`), and the *seal* signs the manifest (`seal`, `signatures`). People can add signed *reviews* (`reviews`).

An *observer* runs trials for an *operator*. It records each plan and attempt in a *transparency log*
(`transparency_log`, `merkle`), and seals an *attestation* with proofs of those entries into the run (`logbook`).
The reader's *trust root* says which observers count (`trust`).

Of our own code, this package imports only `sandbox.errors`. It does not know what an event or a scenario means:
`sandbox.recompute`, the second tier, does.
"""
