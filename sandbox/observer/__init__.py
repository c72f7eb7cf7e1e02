"""A server that runs other people's images and signs what it saw, and the client that submits to it.

The *holder* runs the observer, and installs *suites* from its command line. An *operator* has a *token*, which
stands for one *agent name*. A *submission* is an operator's image and a suite's name, and it becomes a run. The
*ledger* is the observer's Merkle log of plans and attempts. The *server* answers requests, and the *worker*,
a process of its own, runs the trials.
"""
