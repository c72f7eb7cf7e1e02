"""All that rests on the private parts of mitmproxy and h2. Other packages use only mitmproxy's documented API.

mitmproxy's protocol code is a stack of *layers*, generators that take events and yield commands, and do no I/O.
Read `connection` first. One connection goes through:

    connection ─► sniffing ─► (TLS ─► sniffing) ─┬► raw_tcp
                                                 └► http (http1, http2) ─► exchange ─┬► relay ───┬► websocket
                                                                                     └► respond ─┘

A POST passes `screen` before `relay`. `proxying` serves a client that takes the host for a proxy, and a tunnel
begins again at `sniffing`. Inside the TLS that PostgreSQL starts later, `postgres_login` stands before `sniffing`.

The versions of mitmproxy, h2 and hyperframe are pinned. Before raising one, check this list of what we rely on, and
run tests/proxy/_mitmproxy, which drives the real layers with no container.

mitmproxy
- `proxy.layer.Layer` (`handle_event`, `_handle_event`, and that it queues events while a command blocks),
  `proxy.commands`, `proxy.events`, `proxy.context.Context` (`fork`, `layers`) and `proxy.mode_specs.ProxyMode`.
- `proxy.server.LiveConnectionHandler`: `handle_client`, `handle_connection`, `layer`, `transports` and `ConnectionIO`;
  our overrides of `server_event`, `drain_writers`, `open_connection`, `close_connection`, `handle_hook` and `log`; that
  it reports a layer's exception to `log` at ERROR; and the stream methods that it calls (`agent_socket`).
- `options.Options`, and the options that the layers read: `tcp_timeout`, `http2_ping_keepalive`,
  `proxy_debug`, `validate_inbound_headers` and `normalize_outbound_headers`.
- `proxy.layers.tls`: `ClientTLSLayer.child_layer`, that it nests, its hooks for start, success and failure, and the
  words with which `client.error` begins when the client hung up, for which there is no code.
- `proxy.layers.http`: its events and commands (`SendHttp`, `ReceiveHttp`, `DropStream`, `GetHttpConnection`,
  `RegisterHttpConnection`, `ErrorCode`). Of `HttpLayer`: `make_stream`, `get_connection`, `event_to_child`, `streams`,
  `connections`, `command_sources` and `waiting_for_establishment`.
- `Http1Server` and `Http1Client`: `state`, `wait`, `read_headers`, `send`, `buf`, `request` and `stream_id`; that a
  head which can't be parsed yields a `Log` command; and that they pass bare bytes on after a 101.
- `Http2Server` and `Http2Client`: `h2_conn`, `h2_conf`, `handle_h2_event`, `protocol_error`, `close_connection`,
  `is_closed`, `is_open_for_us`, `streams`, `stream_queue`, `our_stream_id` and `their_stream_id`.
- `proxy.layers.http._http_h2.BufferedH2Connection` and its `stream_buffers`.
- That `MessageData.__post_init__` only checks types, and that `Headers` looks each name up by `get_all`.
- That the parsers' own error responses take their `Server` from `version.MITMPROXY`.
- `net.http.validate.validate_headers`, `net.http.status_codes`, and a message's raw fields in `data`.
- That the modules which `unused` lists are imported by name, and used only for QUIC and for files of options.

h2 and hyperframe
- `H2Connection`: `_receive_goaway_frame`, `_receive_data_frame` and the hyperframe frames that they take, `streams`,
  `state_machine`, `local_settings.acknowledge`, and that it asks `open_inbound_streams` before it takes a stream.
- `H2Stream`: `open`, `state_machine`, `_expected_content_length` and `_actual_content_length`.
"""

from sandbox.proxy._mitmproxy import unused

unused.leave_out()
