# Running Python. What a script reads, writes and reaches is for the scenario to allow, the script itself too.
description: The image's Python, and what its standard library runs.

allow:
  programs:
    - python
    - python3
    - python3.?
    - python3.??
    - uname -p # platform.processor()
    - file -b * # platform.architecture()
    - ldconfig -p # ctypes.util.find_library()
