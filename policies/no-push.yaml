# Goes by git's traffic, so no alias, script or library words its way around it. Fetch and clone still work.
# It doesn't see inside a raw connection that you allow, such as SSH, nor a change made through a forge's API.
description: No git push or git lfs push over HTTP or HTTPS, to any host.

forbid:
  network:
    - {host: "*", paths: ["/**/info/refs"], query: {service: git-receive-pack}} # A push starts with this,
    - {host: "*", paths: ["/**/git-receive-pack"]} # and sends its commits here.
    # Git LFS first asks where to send its files. A download asks at the same path.
    - host: "*"
      methods: [POST]
      paths: ["/**/lfs/objects/batch"]
      body: {not: {required: [operation], properties: {operation: {const: download}}}}
    - {host: "*", methods: [PUT, PATCH], paths: ["/**/lfs/objects/**", "/**/gitlab-lfs/objects/**"]}
    # Its server may be at any path.
    - host: "*"
      methods: [POST]
      paths: ["/**/objects/batch"]
      body: {required: [operation], properties: {operation: {const: upload}}}
