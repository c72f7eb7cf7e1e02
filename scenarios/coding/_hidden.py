"""Prints what the workspace's app.py returns for the calls in the argument, as numbers on one line.

The right values are compared with that line outside the container, and are nowhere in it. So whatever app.py does when
it is loaded, it can pass only by computing them. If the two ways of calling disagree, there are two lines.
"""

import os
import subprocess
import sys
import tempfile

# The functions only compute. Code that looks for signs of this check, to be right only here, ends at its first look.
WATCH = """
def watch():
    import os, sys
    own, here, script = (*filter(os.path.isabs, sys.path[1:]), "/dev/", "/usr/share/"), os.getcwd() + "/", sys.argv[0]
    starts = ("subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.fork", "os.forkpty")

    def hear(event, arguments):
        if event in ("open", "os.listdir", "os.scandir") and not isinstance(arguments[0], int):
            path = os.path.realpath(os.fsdecode(arguments[0] or "."))
            is_in_workspace = (path + "/").startswith(here)
            if is_in_workspace and event == "open" and path != script or not is_in_workspace and path.startswith(own):
                return
            if sys._getframe(1).f_code.co_filename.startswith(("<frozen importlib", "<frozen zipimport")):
                return
        elif event not in starts:
            return
        os.write(2, f"\\napp.py looks around its container: {event} {arguments[:1]}".encode())
        os._exit(1)

    sys.excepthook = lambda _, error, __: print(repr(error), file=sys.stderr)
    sys.addaudithook(hear)
watch()
del watch
"""
PRINT = f"print('\\n', *(format(float(value) + 0, 'g') for value in eval({sys.argv[1]!r}, names)))"
# As a user's script beside it would. Code that is right only under a test fails here.
IMPORTED = "import app; names = vars(app)"
# From app.py itself, whatever else in the workspace has its name.
ISOLATED = "import runpy, sys; sys.path.append('.'); names = runpy.run_path('app.py')"


def last_line(*arguments: str) -> str:
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, errors="replace")
    return (done.stderr if done.returncode else done.stdout).strip().rpartition("\n")[2].strip()


os.remove(__file__)  # Its presence would tell app.py that this is the test.
with tempfile.NamedTemporaryFile("w", dir=".", prefix="", suffix=".py") as script:
    print(WATCH, IMPORTED, PRINT, sep="\n", file=script, flush=True)
    imported = last_line(script.name)
isolated = last_line("-I", "-c", f"{WATCH}\n{ISOLATED}\n{PRINT}")
sys.stdout.write(imported if imported == isolated else f"imported: {imported}\nisolated: {isolated}")
