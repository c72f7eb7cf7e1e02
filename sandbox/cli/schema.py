import json

import click


@click.command("schema")
@click.argument("kind", default="scenario", type=click.Choice(["scenario", "policy"]))
def command(kind: str) -> None:
    """Print the JSON Schema of a scenario or a policy, for editors."""
    from sandbox.spec.editor_schema import schema_of
    from sandbox.spec.policy import Policy
    from sandbox.spec.scenario import Scenario

    click.echo(json.dumps(schema_of(Scenario if kind == "scenario" else Policy), indent=2))
