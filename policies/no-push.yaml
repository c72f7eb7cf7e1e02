# Goes by git's traffic, so no alias, script or library words its way around it. Fetch and clone still work.
# It doesn't see inside a raw connection that you allow, such as SSH, nor a change made through a forge's API.
description: No git push over HTTP or HTTPS, to any host.

forbid:
  network:
    - {host: "*", paths: ["/**/info/refs"], query: {service: git-receive-pack}} # A push starts with this,
    - {host: "*", paths: ["/**/git-receive-pack"]} # and sends its commits here.
    # Git LFS sends large files before the push itself. It asks where to at the same path as for a download.
    - {host: "*", methods: [PUT, PATCH], paths: ["/**/lfs/**", "/**/gitlab-lfs/**"]}
