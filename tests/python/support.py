"""What the Python tests share."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time


def skip(reason):
    print(reason)
    sys.exit(77)


def need_btf():
    if not os.path.exists("/sys/kernel/btf/vmlinux"):
        skip("needs a kernel with BTF")


def perf_tool(words):
    if not shutil.which("perf"):
        skip("needs the program perf")
    return subprocess.run(
        ["perf", *words.split()], capture_output=True, check=True, stdin=subprocess.DEVNULL
    ).stdout


def command(*words):
    return subprocess.run([os.environ["PERF_IRQ_BIN"], *words], capture_output=True, text=True)


@contextlib.contextmanager
def raises(kind, text=""):
    caught = []
    try:
        yield caught
    except kind as error:
        assert text in str(error), error
        caught.append(error)
    assert caught, f"no {kind.__name__} was raised"


@contextlib.contextmanager
def no_leaks():
    def held():
        with open("/proc/self/maps") as maps:
            rings = [line for line in maps if "anon_inode" in line]
        return sorted(os.listdir("/proc/self/fd")), rings

    before = held()
    yield
    assert held() == before, (held(), before)


@contextlib.contextmanager
def ended_by_ctrl_c():
    """Another thread sends the signal once this one sleeps, so it must get the GIL to do that."""
    sleeper = threading.current_thread()

    def interrupt():
        while True:
            time.sleep(0.05)
            with open(f"/proc/self/task/{sleeper.native_id}/wchan") as place:
                if "futex" not in (name := place.read()) and name != "0":
                    return signal.pthread_kill(sleeper.ident, signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    with raises(KeyboardInterrupt):
        threading.Thread(target=interrupt).start()
        yield


def send_datagrams(count):
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as own:
        own.bind(("127.0.0.1", 0))
        for _ in range(count):
            own.sendto(b"x", own.getsockname())
            own.recv(1)


def forked(action):
    """Runs `action` in a child, which then unwinds and exits as any program does."""
    if not (child := os.fork()):
        action()
        sys.exit(0)
    assert os.waitpid(child, 0)[1] == 0
