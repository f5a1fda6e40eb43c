"""When a thread that has stopped is followed by another, and when it must not be."""

import os
import sys
import threading
import time

from django_snowflake.core.threads import DaemonThread
from tests.support.servers import wait_for


def test_a_forked_child_does_not_take_up_its_parents_work(site):
    def run_in_a_child():
        thread = DaemonThread("test", lambda: None, has_work=lambda: True)
        if (pid := os.fork()) == 0:
            thread._run()  # As gevent does, whose threads live on in a child.
            os._exit(thread._latest is not None)
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])

    assert site.process()(run_in_a_child) == 0


def test_where_no_thread_can_start_the_caller_takes_one_step_only(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't create new thread at interpreter shutdown")

    work = [1, 2, 3]
    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", refuse)
        DaemonThread("test", work.pop, has_work=lambda: bool(work)).start()
    assert work == [1, 2]


def test_callers_at_once_can_start_it_again_after_a_thread_that_lost_the_race():
    steps = []
    thread = DaemonThread("test", lambda: steps.append(1))
    thread._latest = loser = threading.Thread(daemon=True)
    loser.start()
    wait_for(lambda: loser not in threading.enumerate())
    time.sleep(0.05)  # It ends just after it has left that list.

    def another_caller_looks_too(frame, event, arg):
        # Before Python 3.13, is_alive() holds this lock for a moment, and fails if another does.
        if event == "call" and frame.f_code.co_qualname == "Thread._stop":
            loser._tstate_lock.acquire(blocking=False)

    sys.setprofile(another_caller_looks_too)
    try:
        thread.start()
    finally:
        sys.setprofile(None)
    assert wait_for(lambda: steps) == [1]


def test_join_waits_for_the_thread_that_takes_up_late_work(monkeypatch):
    joining, work, join = threading.Event(), ["late"], threading.Thread.join
    steps = iter([joining.wait, lambda: time.sleep(0.1) or work.clear()])

    def step():
        next(steps)()

    def note_the_join(thread, timeout):
        joining.set()
        join(thread, timeout)

    monkeypatch.setattr(threading.Thread, "join", note_the_join)
    thread = DaemonThread("test", step, has_work=lambda: bool(work))
    thread.start()
    thread.join(30)
    assert work == []
