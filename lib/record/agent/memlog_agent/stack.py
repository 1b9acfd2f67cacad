"""Works out from the call stack which line, layer and loop the running op belongs to.

Frames that have been seen are marked with the answer, so a walk stops at the first frame that it knows.
"""

from __future__ import annotations

from itertools import count
from types import FrameType
from typing import Callable, NamedTuple, Optional, Tuple

from .channel import Channel, message
from .frames import ASYNC_GENERATOR, COROUTINE, GENERATOR, Mark, can_mark, new_marks
from .loops import FrameProgress, Loop, Loops
from .runners import RUNNER_FILES, Runners
from .user_code import UserCode

# Such a frame may be resumed from another place, so its callers are not known from before.
RESUMABLE = GENERATOR | COROUTINE | ASYNC_GENERATOR
# A framework's own dispatch is this deep, and ends with the op. Only a frame below it is worth marking.
FRAMES_OF_ONE_OP = 8
# Recursion would make ever new places.
MOST_CALLERS = 3


class Layer(NamedTuple):
    name: str
    source: str  # Where it was made, if it is built in. The ops of the user's own layers have their own lines.
    hides_its_parts: bool  # The user knows an LSTM, and not its cell.

    def called_at(self, line: str) -> Layer:
        """The gradient of an op in the user's own layer belongs to that op's line."""
        return self if self.source else self._replace(source=line)


class Where(NamedTuple):
    source: str = ""
    user_line: str = ""  # The innermost. `source` differs from it inside a built-in layer.
    layer: Layer | None = None
    loop: Loop | None = None
    gradient: bool = False
    optimizer: bool = False
    makes_weight: bool = False
    converted: bool = False  # AutoGraph has rewritten the innermost code that may be the user's.
    callers: tuple[str, ...] = ()  # The user's lines that led to `user_line`, innermost first.

    def in_layer(self, layer: Layer) -> Where:
        return Where(layer.source or self.source, self.user_line, layer, self.loop, self.gradient, self.optimizer,
                     self.makes_weight, callers=self.callers)


class Seen(Mark):
    """For a frame of the user's, which has `progress`, `where` is that of its caller."""
    __slots__ = ("epoch", "where", "progress")

    def __init__(self, epoch: object, where: Where, progress: FrameProgress | None = None) -> None:
        self.epoch = epoch  # After a fork, the frames still have the parent's marks.
        self.where = where
        self.progress = progress


# A frame, its mark, and the frame that it has called.
FrameOnPath = Tuple[FrameType, Optional[Seen], Optional[FrameType]]
# Adds what a library's frame says to the `Where` of its caller.
FrameReader = Callable[[FrameType, Where], Where]
# An adapter's knowledge of its framework's code: the reader for a file, or None if no frame there says anything.
ReaderForFile = Callable[[str], Optional[FrameReader]]


class Stack:
    def __init__(self, user_code: UserCode, loops: Loops, on_tracing: Callable[[], object]) -> None:
        self.readers_for_files: list[ReaderForFile] = []
        self._runners = Runners(loops, user_code)
        self._on_tracing = on_tracing
        self._user_code = user_code
        self._readers: dict[str, FrameReader | None] = {}
        self._loops = loops
        self._marks = new_marks()
        self._epoch = object()
        self._plain_files: set[str] = set()  # Their frames add nothing to what their callers say.

    def restart_after_fork(self) -> None:
        self._epoch = object()

    def locate(self, frame: FrameType) -> Where:
        """Also reports the loop iterations that have begun since the last call."""
        # Most ops follow another within one call of a library, and have only that library's frames above a known one.
        marks, plain_files = self._marks, self._plain_files
        flag_of, blank = marks.flag_of, marks.blank
        callee = None
        depth = 0
        while flag_of(frame) is blank and frame.f_code.co_filename in plain_files and (caller := frame.f_back):
            callee, frame = frame, caller
            depth += 1
        seen = marks.get(frame)
        if type(seen) is not Seen or seen.progress is not None or seen.epoch is not self._epoch:
            return self._follow(self._walk(frame, callee))
        if depth > FRAMES_OF_ONE_OP and callee is not None and not callee.f_code.co_flags & RESUMABLE:
            marks.set(callee, seen)
        return seen.where

    def locate_jump(self, frame: FrameType, offset: int) -> Where:
        """For a frame that is jumping back from the end of a loop's body. Python 3.12 has it at the target by then."""
        return self._follow(self._walk(frame, None), offset)

    def _follow(self, path: list[FrameOnPath], offset_of_top: int | None = None) -> Where:
        marking = can_mark()
        caller = None
        while path:
            frame, seen, callee = path.pop()
            if seen is None:
                seen = self._enter(frame, caller or Seen(self._epoch, Where()), marking)
                if marking and (seen.progress is not None or not frame.f_code.co_flags & RESUMABLE):
                    self._marks.set(frame, seen)
            elif caller is not None:
                seen.where = caller.where
            is_new_call = callee is None or not callee.f_code.co_flags & RESUMABLE
            caller = seen
            if seen.progress is not None:
                offset = frame.f_lasti if offset_of_top is None or callee is not None else offset_of_top
                loop = seen.progress.advance(frame, offset, seen.where.loop, is_new_call)
                caller = self._at_line(frame, seen.where, loop)
            # The next walk can stop there. If it does not, this frame has made another call.
            if marking and is_new_call and callee is not None and not (path and path[-1][0] is callee):
                self._marks.set(callee, caller)
        return caller.where if caller is not None else Where()

    def _walk(self, top: FrameType, callee: FrameType | None) -> list[FrameOnPath]:
        """The frames that matter, innermost first and up to a known one."""
        path: list[FrameOnPath] = []
        mark_of, plain_files = self._marks.get, self._plain_files
        frame: FrameType | None = top
        while frame is not None:
            seen = mark_of(frame)
            if type(seen) is Seen and seen.epoch is self._epoch:
                path.append((frame, seen, callee))
                if not frame.f_code.co_flags & RESUMABLE:
                    break
            elif frame.f_code.co_filename not in plain_files:
                path.append((frame, None, callee))
            callee = frame
            frame = frame.f_back
        return path

    def enter_loop(self, frame: FrameType, where: Where, loop: Loop) -> None:
        """From now on, all that this frame of a library calls is in the loop."""
        if can_mark():
            self._marks.set(frame, Seen(self._epoch, where._replace(loop=loop)))

    def _enter(self, frame: FrameType, caller: Seen, marking: bool) -> Seen:
        code = frame.f_code
        where = caller.where
        if self._user_code.wrote_file(code.co_filename):
            if not marking:
                self._on_tracing()
                return self._at_line(frame, where, where.loop)
            if where.loop is None:
                where = where._replace(loop=self._runners.begin_cell(code.co_filename))
            return Seen(self._epoch, where, FrameProgress(code, self._loops, self._user_code.source))
        if marking and code.co_filename.endswith(RUNNER_FILES):
            return Seen(self._epoch, where._replace(loop=self._runners.begin_test(frame, where.loop)))
        if code.co_filename not in self._readers:
            readers = (reader_for(code.co_filename) for reader_for in self.readers_for_files)
            self._readers[code.co_filename] = next(filter(None, readers), None)
        if (read := self._readers[code.co_filename]) is not None:
            where = read(frame, where)
        else:
            self._plain_files.add(code.co_filename)
        return caller if where is caller.where else Seen(self._epoch, where)

    def _at_line(self, frame: FrameType, outer: Where, loop: Loop | None) -> Seen:
        line = self._user_code.source(frame.f_code.co_filename, frame.f_lineno)
        callers = (outer.user_line, *outer.callers)[:MOST_CALLERS] if outer.user_line else ()
        return Seen(self._epoch, Where(line, line, outer.layer, loop, outer.gradient, outer.optimizer, callers=callers))


class Sites:
    """Numbers the places at which ops run, so that each is spelled out only once."""

    def __init__(self, channel: Channel) -> None:
        self.on_new_op: Callable[[str], object] = lambda op: None
        self._channel = channel
        self._numbers = count(1)
        self._known: dict[tuple[str, Where, str], int] = {}

    def restart_after_fork(self) -> None:
        self._known.clear()

    def number_of(self, op: str, where: Where, details: str = "") -> int:
        """`details` are more fields of its message."""
        number = self._known.get((op, where, details))
        if number is None:
            self.on_new_op(op)
            number = next(self._numbers)
            # A built-in layer's line is where it was made, and no call led there.
            callers = list(where.callers) if where.source == where.user_line else []
            self._channel.send(message("op_site", [details], id=number, op=op, source=where.source,
                                       layer=where.layer.name if where.layer else "",
                                       loop=where.loop.number if where.loop else 0, gradient=where.gradient,
                                       optimizer=where.optimizer, caller=callers))
            self._known[op, where, details] = number
        return number
