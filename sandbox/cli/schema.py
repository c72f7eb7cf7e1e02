import json

import click


@click.command("schema")
@click.argument(
    "kind", default="scenario", type=click.Choice(["scenario", "policy", "assessment", "lane", "trust"])
)
def command(kind: str) -> None:
    """Print a JSON Schema for editors: of a scenario, by default."""
    from sandbox.spec.assessments import Assessment
    from sandbox.spec.contract import Contract
    from sandbox.spec.editor_schema import scenario_schema, schema_of
    from sandbox.spec.fields import Record
    from sandbox.spec.policy import Policy
    from sandbox.spec.trust import Trust

    records: dict[str, type[Record]] = {
        "policy": Policy,
        "assessment": Assessment,
        "lane": Contract,
        "trust": Trust,
    }
    click.echo(json.dumps(schema_of(records[kind]) if kind in records else scenario_schema(), indent=2))
