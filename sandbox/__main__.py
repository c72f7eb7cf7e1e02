from sandbox.cli.main import script

script()
