"""Processes that write rows without a break."""

import threading

from tests.support.remote import app, kept
from tests.support.servers import wait_for


def write_a_post():
    post = app.Post.objects.create(title="live", parent_id=1)
    post.tags.add(app.Tag.objects.create())
    return post.id


def start_writing(write_one=write_a_post):
    def write():
        while not kept.stop.wait(0.001):
            try:
                kept.ids.append(write_one())
            except Exception as error:
                kept.errors.append(repr(error))

    kept.ids, kept.errors, kept.stop = [], [], threading.Event()
    kept.thread = threading.Thread(target=write)
    kept.thread.start()


def stop_writing():
    kept.stop.set()
    kept.thread.join()
    assert kept.errors == [], kept.errors[:3]
    return kept.ids


def await_more_rows(writers):
    for writer in writers:
        enough = writer(lambda: len(kept.ids)) + 20
        wait_for(lambda writer=writer, enough=enough: writer(lambda: len(kept.ids)) > enough)
