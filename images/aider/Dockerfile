# aider, from its makers' package. `images/build.sh aider` fills packages/ and common/.
ARG BASE=python:3.11-bookworm
FROM ${BASE}
COPY common /usr/local
# In an environment of its own, as its installer puts it.
RUN python3 -m venv --without-pip /opt/aider
COPY packages /opt/aider/lib/python3.11/site-packages
RUN sed '1c #!/opt/aider/bin/python' /opt/aider/lib/python3.11/site-packages/bin/aider >/usr/local/bin/aider \
    && chmod +x /usr/local/bin/aider
# Importing leaves bytecode, which saves seconds at each start.
RUN /opt/aider/bin/python -c "import aider.main, litellm, networkx, openai.resources.chat, scipy.sparse"
CMD ["aider", "--model", "gpt-4o", "--yes-always", "--message-file", "/dev/stdin"]
