import json
import multiprocessing
import sys

import django

from django_snowflake import next_id, next_ids

django.setup()
if __name__ == "__main__":
    runs = [[next_id()]]
    with multiprocessing.get_context(sys.argv[1]).Pool(2, maxtasksperchild=1) as pool:
        runs += pool.map(next_ids, [5000] * 5, chunksize=1)
    print(json.dumps(runs))
