"""Starts Python processes quickly, as forks of one process that has done the imports.

A fork gets its own arguments, environment, folder, import path and standard streams. All forks
share one memory layout and hash seed, and none is a child of the process that asked for it. A test
that depends on these, or on what is imported, needs the mark `real_processes`.
"""

import atexit
import gc
import importlib
import os
import pickle
import pkgutil
import runpy
import select
import signal
import socket
import subprocess
import sys
import tempfile
import traceback
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from steadyrt.runner import supervisor

# Not here: what a stand-in replaces, and PyTorch, whose compiler reads variables on import.
_LIBRARIES = ("matplotlib.backends.backend_svg", "onnx", "onnxruntime", "scipy.stats")
_NEED_PYTORCH = ("steadyrt.backends.torch.", "steadyrt.demos.torch")
_NOT_LIBRARIES = ("steadyrt.__main__", "steadyrt.pytest_plugin")
# Python reads these when it starts, so a fork would ignore them.
_START_VARIABLES = ("LANG", "LC_", "PYTHON")
_MESSAGE_BYTES = 2**18


def _start_variables(env):
    names = (name for name in env if name.startswith(_START_VARIABLES) and name != "PYTHONPATH")
    return {name: env[name] for name in names}


class Server:
    """The client's side. `requests` is a socket that the server and all its forks share."""

    def __init__(self, requests):
        self._requests, self._variables = requests, _start_variables(os.environ)

    def can_start(self, env):
        return _start_variables(env) == self._variables

    def start(self, line, streams, env, cwd):
        """`line` is that of `python -c` or `python -m`. `streams` are three descriptors."""
        replies, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        request = line[1:], dict(env), Path(cwd or ".").absolute(), os.sched_getaffinity(0)
        with theirs:
            socket.send_fds(self._requests, [pickle.dumps(request)], [*streams, theirs.fileno()])
        return Fork(line, replies)

    def start_worker(self, line, log):
        """In place of `supervisor.start_process`."""
        (its_stdin, stdin), (stdout, its_stdout) = os.pipe(), os.pipe()
        try:
            fork = self.start(line, [its_stdin, its_stdout, log.fileno()], os.environ, None)
        finally:
            os.close(its_stdin)
            os.close(its_stdout)
        fork.stdin, fork.stdout = os.fdopen(stdin, "wb"), os.fdopen(stdout, "rb")
        return fork

    def run(self, line, env, cwd, timeout):
        """As `subprocess.run` does when it captures text."""
        with ExitStack() as files:
            streams = [files.enter_context(tempfile.TemporaryFile("a+")) for _ in range(3)]
            fork = self.start(line, [stream.fileno() for stream in streams], env, cwd)
            try:
                fork.wait(timeout)
            finally:
                fork.kill()
                fork.wait()
            for stream in streams:
                stream.seek(0)
            stdout, stderr = streams[1].read(), streams[2].read()
        return subprocess.CompletedProcess(line, fork.returncode, stdout, stderr)


class Fork:
    """The part of `subprocess.Popen` that the supervisor uses."""

    def __init__(self, line, replies):
        self.args, self._replies, self.returncode = line, replies, None
        self.pid = self._receive()

    def _receive(self):
        reply = self._replies.recv(32)
        assert reply, "The fork server has ended. Its error is on pytest's stderr."
        return int(reply)

    def wait(self, timeout=None):
        if self.returncode is None:
            self._replies.settimeout(timeout)
            try:
                self.returncode = self._receive()
            except TimeoutError:
                raise subprocess.TimeoutExpired(self.args, timeout) from None
            self._replies.close()
        return self.returncode

    def send_signal(self, number):
        if self.returncode is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


@contextmanager
def running(*modules):
    """A server that also imports `modules`. It cannot outlive this process, which has its stdin."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    sockets = [ours.fileno(), theirs.fileno()]
    line = [sys.executable, __file__, *map(str, sockets), *modules]
    with ours, subprocess.Popen(line, stdin=subprocess.PIPE, pass_fds=sockets) as process:
        theirs.close()
        try:
            yield Server(ours)
        finally:
            process.kill()


def _preload(modules):
    for name in (*_LIBRARIES, *modules):
        importlib.import_module(name)
    for module in pkgutil.walk_packages(sys.modules["steadyrt"].__path__, "steadyrt."):
        if not module.name.startswith(_NEED_PYTORCH + _NOT_LIBRARIES):
            # A test that uses a broken module shows its error; the others should still run.
            with suppress(Exception):
                importlib.import_module(module.name)
    _prepare_the_command()
    # A collection in a fork would copy every page that holds an object.
    gc.freeze()


def _prepare_the_command():
    """Typer reads every command's signature, and imports more on its first call."""
    import typer.main

    from steadyrt.cli.app import app
    from steadyrt.cli.running import load_command

    for name in typer.main.get_command(app).commands:
        load_command(name).make_context(name, [], resilient_parsing=True)


def _serve(requests):
    """Returns only in a fork, with its request and its descriptors."""
    ended, wake = socket.socketpair()
    wake.setblocking(False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.set_wakeup_fd(wake.fileno())
    waiting = {}
    while True:
        ready, _, _ = select.select([sys.stdin, ended, requests], [], [])
        if sys.stdin in ready:
            for pid in waiting:
                os.kill(pid, signal.SIGKILL)
            os._exit(0)
        if ended in ready:
            ended.recv(4096)
            while waiting and (child := os.waitpid(-1, os.WNOHANG))[0]:
                with waiting.pop(child[0]) as replies, suppress(OSError):
                    replies.send(b"%d" % os.waitstatus_to_exitcode(child[1]))
        if requests in ready:
            request, descriptors, _, _ = socket.recv_fds(requests, _MESSAGE_BYTES, 4)
            replies = socket.socket(fileno=descriptors.pop())
            if pid := os.fork():
                waiting[pid] = replies
                for descriptor in descriptors:
                    os.close(descriptor)
                continue
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            # The client may signal the process group as soon as it knows the id.
            os.setsid()
            replies.send(b"%d" % os.getpid())
            for unused in (requests, ended, wake, replies, *waiting.values()):
                unused.close()
            return pickle.loads(request), descriptors


def _import_path(env):
    paths = filter(None, env.get("PYTHONPATH", "").split(os.pathsep))
    return [os.path.normpath(Path(path).absolute()) for path in paths]


def _become(env, cwd, cores, descriptors):
    """Gives this fork the state of a new interpreter."""
    for number, descriptor in enumerate(descriptors):
        os.dup2(descriptor, number)
        os.close(descriptor)
    installed = [path for path in sys.path[1:] if path not in _import_path(os.environ)]
    os.chdir(cwd)
    os.sched_setaffinity(0, cores)
    os.environ.clear()
    os.environ.update(env)
    sys.path[:] = [str(cwd), *_import_path(env), *installed]
    tempfile.tempdir = None
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.modules["numpy"].random.seed()
    sys.modules["onnxruntime"].set_seed(int.from_bytes(os.urandom(4), "little"))


def _execute(flag, program, *arguments):
    sys.argv[:] = [flag, *arguments]
    status = 0
    try:
        if flag == "-m":
            runpy.run_module(program, run_name="__main__", alter_sys=True)
        else:
            exec(program, {"__name__": "__main__"})
    except SystemExit as end:
        status = end.code or 0
        if not isinstance(status, int):
            print(status, file=sys.stderr)
            status = 1
    except BaseException:
        traceback.print_exc()
        status = 1
    # Python's own shutdown would spend most of its time in freeing the preloaded modules.
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


def main():
    client, requests = (socket.socket(fileno=int(number)) for number in sys.argv[1:3])
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    _preload(sys.argv[3:])
    supervisor.start_process = Server(client).start_worker
    (arguments, *state), descriptors = _serve(requests)
    _become(*state, descriptors)
    _execute(*arguments)


if __name__ == "__main__":
    main()
