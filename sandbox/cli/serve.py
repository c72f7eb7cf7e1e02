from pathlib import Path
from typing import Any

import click

from sandbox.cli import holding
from sandbox.cli.ordering import PATH
from sandbox.errors import extra
from sandbox.report.text import inert


@click.group("serve", invoke_without_command=True, commands=holding.COMMANDS)
@click.option(
    "--data",
    type=PATH,
    default="observer",
    envvar="MYTHOS_SANDBOX_DATA",
    metavar="DIR",
    show_default=True,
    help="Its keys, log and runs.",
)
@click.option("--name", default="observer", show_default=True, help="What it calls itself.")
@click.option("--host", default="127.0.0.1", show_default=True, help="Any but loopback gets TLS.")
@click.option("--port", type=click.IntRange(0, 65535), default=8443, show_default=True)
@click.option(
    "--tls-name",
    "tls_names",
    multiple=True,
    metavar="NAME",
    help="For the certificate that it makes. Repeatable.",
)
@click.option("--tls-cert", type=PATH, metavar="FILE", help="Your own certificate.")
@click.option("--tls-key", type=PATH, metavar="FILE")
@click.option("--key", metavar="FILE|hsm:ID", help="The signing key [made on the first start].")
@click.option("--jobs", type=click.IntRange(1, 1024), metavar="N", help="Trials at once [one for each core].")
@click.option("--cluster", metavar="ADDRESS", help="Run the trials on this Dask scheduler's workers.")
@click.option("--upstream-proxy", metavar="URL")
@click.option("--upstream-ca", type=PATH, metavar="FILE")
@click.option("--max-image-mb", type=click.IntRange(1), default=10_000, show_default=True)
@click.option("--max-queue", type=click.IntRange(1), default=4, show_default=True, help="For each operator.")
@click.pass_context
def command(context: click.Context, /, data: Path, name: str, **given: Any) -> None:
    """Start an observer. Its commands manage one, running or not."""
    context.obj = holding.Holding(data, name)
    if context.invoked_subcommand:
        return
    from sandbox.observer.limits import Limits
    from sandbox.observer.settings import Settings
    from sandbox.runner.preparation import upstream

    with extra("observer", "serve"):
        from sandbox.observer.server import Address, serve

    if given["tls_key"] and not given["tls_cert"]:
        raise click.UsageError("--tls-key needs --tls-cert.")
    way_out = upstream(given["upstream_proxy"], given["upstream_ca"])
    serve(
        Settings(data.absolute(), name, given["key"], given["jobs"], given["cluster"], way_out),
        Address(given["host"], given["port"], given["tls_names"], given["tls_cert"], given["tls_key"]),
        Limits(image_bytes=given["max_image_mb"] * 10**6, queue=given["max_queue"]),
        lambda text: click.echo(inert(text)),
    )
