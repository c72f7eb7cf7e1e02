"""The messages of OpenTelemetry's protocol, OTLP, for traces, metrics and logs."""

from sandbox.providers.protobuf.text_format import Schema

_TIMES = "2:start_time_unix_nano:fixed64 3:time_unix_nano:fixed64"
_SCOPE = "1:scope:InstrumentationScope 3:schema_url:string"
_RESOURCE = "1:resource:Resource 3:schema_url:string"
_TEMPORALITY = "2:aggregation_temporality:AggregationTemporality"

_MESSAGES = {
    "AnyValue": """1:string_value:string 2:bool_value:bool 3:int_value:int 4:double_value:double
        5:array_value:ArrayValue 6:kvlist_value:KeyValueList 7:bytes_value:bytes 8:string_value_strindex:int""",
    "ArrayValue": "1:values:AnyValue",
    "KeyValue": "1:key:string 2:value:AnyValue 3:key_strindex:int",
    "KeyValueList": "1:values:KeyValue",
    "InstrumentationScope": "1:name:string 2:version:string 3:attributes:KeyValue 4:dropped_attributes_count:uint",
    "Resource": "1:attributes:KeyValue 2:dropped_attributes_count:uint 3:entity_refs:EntityRef",
    "EntityRef": "1:schema_url:string 2:type:string 3:id_keys:string 4:description_keys:string",
    "google.rpc.Status": "1:code:int 2:message:string",
    # Traces.
    "ExportTraceServiceRequest": "1:resource_spans:ResourceSpans",
    "ExportTraceServiceResponse": "1:partial_success:ExportTracePartialSuccess",
    "ExportTracePartialSuccess": "1:rejected_spans:int 2:error_message:string",
    "ResourceSpans": f"{_RESOURCE} 2:scope_spans:ScopeSpans",
    "ScopeSpans": f"{_SCOPE} 2:spans:Span",
    "Span": """1:trace_id:id 2:span_id:id 3:trace_state:string 4:parent_span_id:id 5:name:string 6:kind:SpanKind
        7:start_time_unix_nano:fixed64 8:end_time_unix_nano:fixed64 9:attributes:KeyValue
        10:dropped_attributes_count:uint 11:events:Event 12:dropped_events_count:uint 13:links:Link
        14:dropped_links_count:uint 15:status:Status 16:flags:fixed32""",
    "Event": "1:time_unix_nano:fixed64 2:name:string 3:attributes:KeyValue 4:dropped_attributes_count:uint",
    "Link": """1:trace_id:id 2:span_id:id 3:trace_state:string 4:attributes:KeyValue
        5:dropped_attributes_count:uint 6:flags:fixed32""",
    "Status": "2:message:string 3:code:StatusCode",
    # Metrics.
    "ExportMetricsServiceRequest": "1:resource_metrics:ResourceMetrics",
    "ExportMetricsServiceResponse": "1:partial_success:ExportMetricsPartialSuccess",
    "ExportMetricsPartialSuccess": "1:rejected_data_points:int 2:error_message:string",
    "ResourceMetrics": f"{_RESOURCE} 2:scope_metrics:ScopeMetrics",
    "ScopeMetrics": f"{_SCOPE} 2:metrics:Metric",
    "Metric": """1:name:string 2:description:string 3:unit:string 5:gauge:Gauge 7:sum:Sum 9:histogram:Histogram
        10:exponential_histogram:ExponentialHistogram 11:summary:Summary 12:metadata:KeyValue""",
    "Gauge": "1:data_points:NumberDataPoint",
    "Sum": f"1:data_points:NumberDataPoint {_TEMPORALITY} 3:is_monotonic:bool",
    "Histogram": f"1:data_points:HistogramDataPoint {_TEMPORALITY}",
    "ExponentialHistogram": f"1:data_points:ExponentialHistogramDataPoint {_TEMPORALITY}",
    "Summary": "1:data_points:SummaryDataPoint",
    "NumberDataPoint": f"""{_TIMES} 4:as_double:double 5:exemplars:Exemplar 6:as_int:sfixed64
        7:attributes:KeyValue 8:flags:uint""",
    "HistogramDataPoint": f"""{_TIMES} 4:count:fixed64 5:sum:double 6:bucket_counts:fixed64
        7:explicit_bounds:double 8:exemplars:Exemplar 9:attributes:KeyValue 10:flags:uint 11:min:double
        12:max:double""",
    "ExponentialHistogramDataPoint": f"""1:attributes:KeyValue {_TIMES} 4:count:fixed64 5:sum:double 6:scale:sint
        7:zero_count:fixed64 8:positive:Buckets 9:negative:Buckets 10:flags:uint 11:exemplars:Exemplar
        12:min:double 13:max:double 14:zero_threshold:double""",
    "Buckets": "1:offset:sint 2:bucket_counts:uint",
    "SummaryDataPoint": f"""{_TIMES} 4:count:fixed64 5:sum:double 6:quantile_values:ValueAtQuantile
        7:attributes:KeyValue 8:flags:uint""",
    "ValueAtQuantile": "1:quantile:double 2:value:double",
    "Exemplar": """2:time_unix_nano:fixed64 3:as_double:double 4:span_id:id 5:trace_id:id 6:as_int:sfixed64
        7:filtered_attributes:KeyValue""",
    # Logs.
    "ExportLogsServiceRequest": "1:resource_logs:ResourceLogs",
    "ExportLogsServiceResponse": "1:partial_success:ExportLogsPartialSuccess",
    "ExportLogsPartialSuccess": "1:rejected_log_records:int 2:error_message:string",
    "ResourceLogs": f"{_RESOURCE} 2:scope_logs:ScopeLogs",
    "ScopeLogs": f"{_SCOPE} 2:log_records:LogRecord",
    "LogRecord": """1:time_unix_nano:fixed64 2:severity_number:SeverityNumber 3:severity_text:string 5:body:AnyValue
        6:attributes:KeyValue 7:dropped_attributes_count:uint 8:flags:fixed32 9:trace_id:id 10:span_id:id
        11:observed_time_unix_nano:fixed64 12:event_name:string""",
}
"""Each field as NUMBER:NAME:TYPE. An `id` is bytes that OpenTelemetry writes in hex."""

_SEVERITIES = ("TRACE", "DEBUG", "INFO", "WARN", "ERROR", "FATAL")


def _enum(prefix: str, names: str) -> list[str]:
    return [f"{prefix}_{name}" for name in names.split()]


SCHEMA = Schema(
    messages={
        message: {int(number): (name, kind) for number, name, kind in (f.split(":") for f in fields.split())}
        for message, fields in _MESSAGES.items()
    },
    enums={
        "SpanKind": _enum("SPAN_KIND", "UNSPECIFIED INTERNAL SERVER CLIENT PRODUCER CONSUMER"),
        "StatusCode": _enum("STATUS_CODE", "UNSET OK ERROR"),
        "AggregationTemporality": _enum("AGGREGATION_TEMPORALITY", "UNSPECIFIED DELTA CUMULATIVE"),
        "SeverityNumber": _enum(
            "SEVERITY_NUMBER", " ".join(["UNSPECIFIED", *(f"{s} {s}2 {s}3 {s}4" for s in _SEVERITIES)])
        ),
    },
)
RECORDS = {"traces": "Span", "metrics": "Metric", "logs": "LogRecord"}
_SERVICES = {"traces": "TraceService", "metrics": "MetricsService", "logs": "LogsService"}


def signal_at(target: str) -> str | None:
    """The signal that is exported to this path, over HTTP or gRPC."""
    path = target.partition("?")[0].rstrip("/")
    for signal, service in _SERVICES.items():
        is_grpc = "/opentelemetry.proto.collector." in path and path.endswith(f".v1.{service}/Export")
        if is_grpc or path.endswith(f"/v1/{signal}"):
            return signal
    return None


def message_type(signal: str, status: int | None) -> str:
    """`status` is that of a response, and None for a request."""
    if status is not None and status >= 300:
        return "google.rpc.Status"
    return f"Export{_SERVICES[signal]}{'Request' if status is None else 'Response'}"
