"""Issues IDs and tickets on eight threads, and prints what came of it."""

import json
import sys
import threading

import django
from django.conf import settings

from django_snowflake import next_id, next_ids, reset
from django_snowflake.tickets import next_ticket, next_tickets

folder, options, testing = sys.argv[1], json.loads(sys.argv[2]), sys.argv[3]
database = {"ENGINE": "django.db.backends.sqlite3", "NAME": f"{folder}/db"}
settings.configure(DATABASES={"default": database}, SNOWFLAKE=options | {"STATE_DIR": folder})
django.setup()
if testing:
    from django.test.utils import setup_test_environment

    setup_test_environment()


sys.setswitchinterval(1e-5)
start, ids, tickets = threading.Barrier(8), [], []


def work(number):
    own_ids, own_tickets = [], []
    start.wait()
    for turn in range(20 if testing else 100):
        own_ids += [next_id() for _ in range(300)] + next_ids(200)
        own_tickets += [next_ticket("t") for _ in range(60)] + next_tickets("t", 40)
        if turn == 10 + number:
            reset()
    ids.append(own_ids)
    tickets.extend(own_tickets)


threads = [threading.Thread(target=work, args=[number]) for number in range(8)]
[thread.start() for thread in threads]
[thread.join() for thread in threads]
every = [id_ for own in ids for id_ in own]
print(
    json.dumps(
        {
            "ids": [len(every), len(set(every))],
            "tickets": [len(tickets), len(set(tickets))],
            "ascending": all(own == sorted(own) for own in ids),
        }
    )
)
