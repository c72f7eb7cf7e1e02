"""What passes between an operator and an observer: the protocol, the uploaded image, and the operator's client.

Read client.py first. The observer's own side is the package `observer`.
"""
