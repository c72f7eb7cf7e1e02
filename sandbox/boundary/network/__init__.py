"""The container's only way out.

The container has nothing but loopback. `namespace` opens sockets inside it and redirects all traffic to
them. A separate process, `proxy`, serves those sockets: it answers DNS, records refused packets, and takes
each TCP connection through `layers` of mitmproxy's. `admission` decides, and only `dialling` reaches out.
"""
