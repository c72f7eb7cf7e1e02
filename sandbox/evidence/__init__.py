"""What is recorded, and how it is stored and sealed.

A *run* is a folder. Each *trial* in it has a hash-chained log of *events*, and *blobs* for bodies and
file contents. A *manifest* lists every file, and the *seal* signs the manifest. An observer also keeps
*entries* in a Merkle log, signs *checkpoints* of it, and puts an *attestation* in each run.
"""
