"""What OpenTelemetry's SDK really sends, through the proxy, as `events` shows it and a check finds it."""

import gzip
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

import grpc
import pytest
from click.testing import CliRunner
from google.protobuf.descriptor import FieldDescriptor
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.proto.collector.logs.v1 import logs_service_pb2
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import SimpleLogRecordProcessor
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from sandbox.cli.main import main
from sandbox.evidence import events as e
from sandbox.providers import protobuf
from sandbox.providers.protobuf.otlp import SCHEMA
from tests.support.databases import log_of
from tests.support.logs import sealed_run
from tests.support.proxy import Proxy, forward
from tests.support.servers import WebServer

PLAIN, GRPC = ((("content-type", f"application/{name}"),) for name in ("x-protobuf", "grpc"))
EXPORTERS = {
    "traces": ("trace_exporter", "OTLPSpanExporter"),
    "metrics": ("metric_exporter", "OTLPMetricExporter"),
    "logs": ("log_exporter", "OTLPLogExporter"),
}


def export_all(transport, options_for):
    def exporter(signal):
        module, name = EXPORTERS[signal]
        package = import_module(f"opentelemetry.exporter.otlp.proto.{transport}.{module}")
        return getattr(package, name)(**options_for(signal))

    traces, logs = TracerProvider(), LoggerProvider()
    traces.add_span_processor(SimpleSpanProcessor(exporter("traces")))
    attributes = {"order": -1042, "paid": True, "tags": ["é"], "share": 0.5}
    traces.get_tracer("shop").start_span("checkout", attributes=attributes).end()
    logs.add_log_record_processor(SimpleLogRecordProcessor(exporter("logs")))
    logs.get_logger("shop").emit(body="card declined")
    metrics = MeterProvider([PeriodicExportingMetricReader(exporter("metrics"))])
    metrics.get_meter("shop").create_counter("refunds").add(3)
    metrics.get_meter("shop").create_histogram("wait", explicit_bucket_boundaries_advisory=[1, 5]).record(2)
    for provider in (traces, logs, metrics):
        provider.shutdown()


def assert_decoded(proxy, scenario, folder):
    checks = [
        {"host": "otel.test", "contains": text, "times": 1} for text in ('name: "checkout"', "card declined")
    ]
    run, result = sealed_run(
        folder, log := log_of(proxy, checks=[{"request": c} for c in checks], **scenario)
    )
    assert [check.passed for check in result.trials[0].checks] == [True, True]
    places = [f"1:{seq}" for seq, event in enumerate(log.events, 1) if isinstance(event, e.Request)]
    shown = "".join(CliRunner().invoke(main, ["events", str(run), place]).stdout for place in places)
    for text in (
        *(f"OTLP {signal} shown as text" for signal in EXPORTERS),
        "  | resource_spans {",
        'name: "checkout"',
        "kind: SPAN_KIND_INTERNAL",
        'attributes { key: "order" value { int_value: -1042 } }',
        'attributes { key: "paid" value { bool_value: true } }',
        'attributes { key: "share" value { double_value: 0.5 } }',
        'values { string_value: "é" }',
        'body { string_value: "card declined" }',
        "as_int: 3",
        "bucket_counts: [0, 1, 0]",
        "explicit_bounds: [1.0, 5.0]",
    ):
        assert text in shown


@pytest.mark.parametrize(("coding", "path"), [("none", "/v1/{}"), ("gzip", "/v1/{}"), ("deflate", "/ingest")])
def test_the_sdk_over_http(tmp_path, serve, monkeypatch, coding, path):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_COMPRESSION", coding)
    scenario = {"services": {"otel.test": forward(serve(WebServer()))}, "allow": {"network": ["otel.test"]}}
    proxy = serve(Proxy(tmp_path, {}, scenario))

    def options(signal):
        url = f"https://otel.test{path.format(signal)}"
        return {"endpoint": url, "session": proxy.session(), "certificate_file": str(proxy.ca)}

    export_all("http", options)
    assert_decoded(proxy, scenario, tmp_path)


@pytest.mark.parametrize("coding", [grpc.Compression.NoCompression, grpc.Compression.Gzip])
def test_the_sdk_over_grpc(tmp_path, serve, coding):
    class Collector(grpc.GenericRpcHandler):
        def service(self, _):
            return grpc.unary_unary_rpc_method_handler(lambda *_: b"")

    server = grpc.server(ThreadPoolExecutor(1), [Collector()])
    url = f"http://127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    scenario = {"services": {"otel.test:4317": {"forward": url}}, "allow": {"network": ["otel.test:4317"]}}
    proxy = serve(Proxy(tmp_path, {}, scenario))
    options = {"endpoint": "otel.test:4317", "insecure": True, "compression": coding}
    try:
        export_all("grpc", lambda _: options | {"channel_options": (("grpc.http_proxy", proxy.url),)})
    finally:
        server.stop(0).wait()
    assert_decoded(proxy, scenario, tmp_path)


def test_the_schema_is_opentelemetrys():
    names = {"int32": "int", "int64": "int", "uint32": "uint", "uint64": "uint", "sint32": "sint"}
    types = {
        getattr(FieldDescriptor, n): n[5:].lower() for n in dir(FieldDescriptor) if n.startswith("TYPE_")
    }
    modules = trace_service_pb2, metrics_service_pb2, logs_service_pb2
    pending = [each for module in modules for each in module.DESCRIPTOR.message_types_by_name.values()]
    seen = {"google.rpc.Status"}
    while pending:
        seen.add((message := pending.pop()).name)
        for number, (name, kind) in SCHEMA.messages[message.name].items():
            field = message.fields_by_number[number]
            real = getattr(field.message_type or field.enum_type, "name", types[field.type])
            assert (name, "bytes" if kind == "id" else kind) == (field.name, names.get(real, real))
            if field.enum_type:
                assert dict(enumerate(SCHEMA.enums[kind])) == {
                    v.number: v.name for v in field.enum_type.values
                }
            if field.message_type and kind not in seen:
                pending.append(field.message_type)
    assert seen == set(SCHEMA.messages)


def test_other_protobuf_and_fields_that_otlp_lacks_stand_by_number():
    message = b"\x08\x96\x01\x12\x02hi\x1a\x02\x08\x01\x22\x02\xff\x00\x2d\x01\0\0\0"
    text = '1: 150\n2: "hi"\n3 {\n  1: 1\n}\n4: "\\xff\\x00"\n5: 0x00000001'
    assert protobuf.decode(message, "/a", PLAIN) == protobuf.Decoded(text, "protobuf")
    assert protobuf.decode(message, "/v1/traces", PLAIN).text == text


def test_a_stream_is_shown_up_to_where_it_is_cut():
    packed = gzip.compress(b"\x08\x02")
    body = b"\0\0\0\0\2\x08\x01\1" + len(packed).to_bytes(4) + packed + b"\0\0\0\0\x09\x08"
    decoded = protobuf.decode(body, "/a.B/C", GRPC)
    assert (decoded.text, decoded.problem) == (
        "1: 1\n# message 2\n1: 2",
        "it stops in the middle of a message",
    )


@given(st.binary(min_size=1, max_size=60), st.integers(0, 100))
def test_any_bytes_at_any_depth_give_text_or_a_reason(body, depth):
    for _ in range(depth):
        body = b"\x0a" + bytes([len(body) & 127 | 128, len(body) >> 7]) + body
    decoded = protobuf.decode(body, "/v1/logs", PLAIN)
    assert decoded.text or decoded.problem
