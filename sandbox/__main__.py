from sandbox.cli.main import main

main(prog_name="mythos-sandbox")
