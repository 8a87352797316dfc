"""Waits for a program, and runs it with input, call and ToolError defined.

call.go describes the frames. Every import here is paid for by every run, so
all but the built-in modules are imported where they are needed.
"""

import _thread
import builtins
import posix
import sys

FILENAME = "main.py"
NO_PROMPT = (
    "Here input is a variable that holds the run's input. Use it as it is, or pass a string to read with input()."
)

REPLIES, QUERIES = 3, 4

one_call_at_a_time = _thread.allocate_lock()


class ToolError(Exception):
    """A call failed. The tool's result, if it gave one, is in result."""

    def __init__(self, message: str, result: object = None) -> None:
        super().__init__(message)
        self.result = result


class Text(str):
    """A string input, which can also be called to read its next line."""

    def __call__(self, prompt: object = "") -> str:
        return builtins.input(prompt)


class Loader:
    """Gives the program's lines to tracebacks."""

    def __init__(self, source: str) -> None:
        self.source = source

    def get_source(self, _name: str) -> str:
        return self.source


def wait(readers: "list[int]", writers: "list[int]") -> None:
    """Under gVisor, even a blocking descriptor may say to try again."""
    import select

    select.select(readers, writers, [])


def read(size: int) -> bytes:
    parts = []
    while size:
        try:
            parts.append(posix.read(REPLIES, min(size, 1 << 16)))
        except BlockingIOError:
            wait([REPLIES], [])
            continue
        if not parts[-1]:
            raise ToolError("the gateway has stopped listening")
        size -= len(parts[-1])
    return b"".join(parts)


def read_frame() -> "tuple[bytes, bytes]":
    line = b""
    while not line.endswith(b"\n"):
        line += read(1)
    first, second = line.split()
    return read(int(first)), read(int(second))


def write_frame(first: bytes, second: bytes) -> None:
    rest = memoryview(b"%d %d\n%b%b" % (len(first), len(second), first, second))
    while rest:
        try:
            rest = rest[posix.write(QUERIES, rest) :]
        except BlockingIOError:
            wait([], [QUERIES])


def decode(text: bytes) -> object:
    if not text:
        return None
    import json

    return json.loads(text)


def call(name: str, args: "dict[str, object] | None" = None, /, **more: object) -> object:
    """Calls a tool and returns its MCP result, or raises ToolError."""
    import json

    if not isinstance(name, str) or not isinstance(args, (dict, type(None))):
        raise TypeError("call takes a tool's name and a dict of arguments")
    arguments = json.dumps({**(args or {}), **more}, allow_nan=False, separators=(",", ":")).encode()
    with one_call_at_a_time:
        write_frame(name.encode(), arguments)
        result, failure = read_frame()
    if failure:
        raise ToolError(failure.decode(), decode(result))
    return decode(result)


def hide_own_frames(error: "BaseException | None", seen: "set[int]") -> None:
    if error is None or id(error) in seen:
        return
    seen.add(id(error))
    kept = []
    entry = error.__traceback__
    while entry:
        if entry.tb_frame.f_globals is not globals():
            kept.append(entry)
        entry = entry.tb_next
    for earlier in reversed(kept):
        earlier.tb_next, entry = entry, earlier
    error.__traceback__ = entry
    for other in (error.__cause__, error.__context__):
        hide_own_frames(other, seen)


def report(error: BaseException) -> None:
    import traceback

    hide_own_frames(error, set())
    traceback.print_exception(type(error), error, error.__traceback__)
    frames = traceback.extract_tb(error.__traceback__)
    if frames and "not callable" in str(error) and "input(" in (frames[-1].line or ""):
        print(NO_PROMPT, file=sys.stderr)


def main() -> None:
    if len(sys.argv) > 1:
        import site

        site.addsitedir(sys.argv[1])
    sys.argv[:] = [FILENAME]
    # What was printed must not be lost with the buffer if the run is killed.
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    vars(builtins).update(exit=sys.exit, quit=sys.exit)  # site would have added them

    text, encoded = read_frame()
    source, value = text.decode(errors="replace"), decode(encoded)
    program = type(sys)("__main__")
    vars(program).update(
        __file__=FILENAME,
        __loader__=Loader(source),
        input=Text(value) if isinstance(value, str) else value,
        call=call,
        ToolError=ToolError,
    )
    sys.modules["_prelude"], sys.modules["__main__"] = sys.modules["__main__"], program
    try:
        exec(compile(source, FILENAME, "exec"), vars(program))  # noqa: S102 (which is the point)
    except SystemExit:
        raise
    except BaseException as error:  # noqa: BLE001 (it is reported)
        report(error)
        sys.exit(1)


main()
