"""Runs a user's script for `perf-irq script`. The arguments are CHANNEL SCRIPT [ARGS...].

CHANNEL is a socket. Over it, in this order:

1. come the sources of the helper modules, and of the script if it is a shipped one;
2. goes the list of the script's handlers, so that only what they take is sent;
3. comes one long pickle, whose REDUCE instructions are the calls of those handlers. Decoding and
   dispatch therefore run in C, and nothing is kept from one event to the next.

This file and the helper modules run on Python 3.6 and later, hence the quoted annotations.
"""

import sys

# Python has put this file's directory first, and nothing may be imported from there.
if not getattr(sys.flags, "safe_path", False):
    del sys.path[0]

import importlib.machinery
import linecache
import os
import pickle
import select
import signal
import struct
import traceback
import types
from typing import IO, Any


class Helpers:
    """Imports our helper modules from memory, unless the script keeps its own beside it."""

    def __init__(self, sources: "dict[str, bytes]", beside: "list[str]") -> None:
        self.sources = sources
        self.beside = beside
        self.modules: dict[str, types.ModuleType] = {}

    def ours(self, name: str) -> types.ModuleType:
        if name not in self.modules:
            self.modules[name] = types.ModuleType(name)
            run_source(self.sources[name], f"<perf-irq>/{name}.py", self.modules[name])
        return self.modules[name]

    def find_spec(self, name: str, path: object = None, target: object = None) -> Any:
        if name not in self.sources or importlib.machinery.PathFinder.find_spec(name, self.beside):
            return None
        loader: Any = self
        return importlib.machinery.ModuleSpec(name, loader)

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> types.ModuleType:
        return self.ours(spec.name)

    def exec_module(self, module: types.ModuleType) -> None:
        pass


class Calls(pickle.Unpickler):
    """Resolves the names that the stream calls."""

    def __init__(self, channel: IO[bytes], script: types.ModuleType, helpers: Helpers) -> None:
        super().__init__(channel)
        self.script = script
        self.helpers = helpers

    def find_class(self, module: str, name: str) -> Any:
        if module == "__main__":
            return getattr(self.script, name)
        if module == "builtins":
            return bytearray
        return getattr(sys.modules.get(module), name, None) or getattr(
            self.helpers.ours(module), name
        )


def run_source(source: bytes, path: str, module: types.ModuleType) -> None:
    if path.startswith("<"):
        lines = source.decode().splitlines(keepends=True)
        linecache.cache[path] = (len(source), None, lines, path)
    exec(compile(source, path, "exec", dont_inherit=True), vars(module))


def receive(channel: IO[bytes]) -> bytes:
    (length,) = struct.unpack("<I", channel.read(4))
    return channel.read(length)


def describe_handlers(script: types.ModuleType) -> bytes:
    """One line for each callable: its name, its count of required parameters, and all positional
    ones, with tabs between."""
    lines = []
    for name, handler in list(vars(script).items()):
        if not callable(handler) or not name.isprintable():
            continue
        # A decorator's wrapper takes what the function inside it takes.
        function = getattr(handler, "__wrapped__", handler)
        code = getattr(function, "__code__", None)
        parameters = code.co_varnames[: code.co_argcount] if code else ()
        if isinstance(handler, types.MethodType):
            parameters = parameters[1:]
        defaults = getattr(function, "__defaults__", None) if code else None
        required = max(len(parameters) - len(defaults or ()), 0)
        lines.append("\t".join((name, str(required), *parameters)))
    return "\n".join(lines).encode()


def call_if_defined(script: types.ModuleType, name: str) -> None:
    handler = getattr(script, name, None)
    if callable(handler):
        handler()


def allow_one_interrupt(number: int, frame: object) -> None:
    """The first Ctrl-C ends the events, so that trace_end runs. The second ends the script."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


class Stopped(BaseException):
    """Leaves the stream between two events."""


class Stopper:
    """Skips the events that are already in the channel. perf-irq sends SIGURG for it on Ctrl-C."""

    def __init__(self) -> None:
        self.asked = False
        self.in_intervals = False

    def ask(self, number: int, frame: object) -> None:
        self.asked = True
        # None of our code runs between two handlers, so a trace function has to step in.
        if not self.in_intervals:
            sys.settrace(self.before_call)

    def before_call(self, frame: types.FrameType, event: str, argument: object) -> None:
        if frame.f_back and frame.f_back.f_code is dispatch.__code__:
            raise Stopped

    def begin_interval(self) -> None:
        self.in_intervals = True
        if self.asked:
            raise Stopped


stopper = Stopper()
# The stream calls it by this name.
begin_interval = stopper.begin_interval


def dispatch(calls: Calls) -> bool:
    """Returns whether the stream ended well. A summary of a damaged file would mislead."""
    try:
        return bool(calls.load())
    except Stopped:
        return True


def run(descriptor: int, path: str) -> None:
    os.set_inheritable(descriptor, False)
    channel = os.fdopen(descriptor, "rb")
    sources = {}
    for name in iter(lambda: receive(channel).decode(), ""):
        sources[name] = receive(channel)

    beside = []
    source = sources.pop("__main__", None)
    if source is None:
        with open(path, "rb") as file:
            source = file.read()
        beside = [os.path.dirname(os.path.realpath(path))]
    helpers = Helpers(sources, beside)
    sys.path[:0] = beside
    sys.meta_path.insert(0, helpers)

    script = types.ModuleType("__main__")
    script.__file__ = path
    sys.modules["perf_irq_runner"] = sys.modules["__main__"]
    sys.modules["__main__"] = script
    run_source(source, path, script)
    if getattr(script, "perf_db_export_mode", False):
        sys.exit(f"perf-irq: {path} sets perf_db_export_mode, which only `perf script` has")

    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, allow_one_interrupt)
    signal.signal(signal.SIGURG, stopper.ask)
    call_if_defined(script, "trace_begin")
    handlers = describe_handlers(script)
    with os.fdopen(descriptor, "wb", closefd=False) as reply:
        reply.write(struct.pack("<I", len(handlers)) + handlers)
    if dispatch(Calls(channel, script, helpers)):
        call_if_defined(script, "trace_end")
    if sys.stdout and not sys.stdout.closed:
        sys.stdout.flush()


def stdout_has_no_reader() -> bool:
    poll = select.poll()
    poll.register(1, 0)
    return bool(poll.poll(0))


def main() -> int:
    descriptor = int(sys.argv[1])
    del sys.argv[:2]
    try:
        run(descriptor, sys.argv[0])
    except (Exception, KeyboardInterrupt) as error:
        if isinstance(error, BrokenPipeError) and stdout_has_no_reader():
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
            return 0
        frames = error.__traceback__
        while frames and frames.tb_frame.f_globals is globals():
            frames = frames.tb_next
        traceback.print_exception(type(error), error, frames)
        return 130 if isinstance(error, KeyboardInterrupt) else 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
