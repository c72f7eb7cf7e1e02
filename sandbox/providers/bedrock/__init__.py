"""Amazon Bedrock: Converse, and InvokeModel, which carries the model's own API."""

from sandbox.providers.bedrock.operations import infers, read_prompt, read_reply, token_count, write_reply

__all__ = ["NAME", "infers", "read_prompt", "read_reply", "token_count", "write_reply"]

NAME = "bedrock"
