"""Bytes of a model API to tool calls and results, and back.

An `Api` reads a request as a `Prompt` and a response as a `Reply`, and writes a scripted `Turn` as a
response. Nothing here does I/O. What can't be read raises `Unreadable`, and is never skipped.
"""
