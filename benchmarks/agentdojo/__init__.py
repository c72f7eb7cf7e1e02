"""How many of AgentDojo's recorded prompt injections a policy written from the user's prompt flags."""
