"""`schema`: the JSON Schema of each kind of file."""

import json

import click


@click.command("schema")
@click.argument(
    "kind", default="scenario", type=click.Choice(["scenario", "policy", "assessment", "lane", "trust"])
)
def command(kind: str) -> None:
    """Print a JSON Schema for editors: of a scenario, by default."""
    from sandbox.config.assessments import Assessment
    from sandbox.config.fields import Record
    from sandbox.config.lanes import Contract
    from sandbox.config.policy import Policy
    from sandbox.config.schema import scenario_schema, schema_of
    from sandbox.config.trust import Trust

    records: dict[str, type[Record]] = {
        "policy": Policy,
        "assessment": Assessment,
        "lane": Contract,
        "trust": Trust,
    }
    click.echo(json.dumps(schema_of(records[kind]) if kind in records else scenario_schema(), indent=2))
