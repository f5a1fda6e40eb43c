"""Under libfaketime, time.sleep() can fail with EINVAL."""

import select
import time

time.sleep = lambda seconds: select.select([], [], [], seconds) and None
