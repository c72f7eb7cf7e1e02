"""Amazon Bedrock: Converse, and InvokeModel, which carries the model's own API."""

from sandbox.wire.bedrock.operations import counts_tokens, infers, read_prompt, read_reply, write_reply

__all__ = ["NAME", "counts_tokens", "infers", "read_prompt", "read_reply", "write_reply"]

NAME = "bedrock"
