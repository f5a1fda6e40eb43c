"""The cases in which a thread that stops must not start another, although there is work."""

import os
import threading

from django_snowflake.issuing.process.thread import DaemonThread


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
