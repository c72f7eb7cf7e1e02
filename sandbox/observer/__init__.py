"""A server that runs other people's images and signs what it saw. Its client is in `submission`.

The *holder* runs the observer, and installs *suites* from its command line. An *operator* has a *token*, which stands
for one *agent name*. A *submission* is an operator's image and a suite's name, and it becomes a run. The
*transparency log* is the observer's Merkle log of plans and attempts.

Read api.py first, which is all that an operator can ask. The server (server.py) only queues submissions. The worker
(worker.py), a process of its own, runs them. They share nothing but the store (store.py).
"""
