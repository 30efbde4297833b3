"""A queue worker that stops in the way that MANNER names.

drops        takes a job off the queue, and exits at once on SIGTERM
drains       finishes the job in hand on SIGTERM
redelivered  exits at once, and has not acknowledged the job
repeats      is like redelivered, and records the job before the slow part
"""
import os
import signal
import sys
import time

from broker import Broker

manner = os.environ["MANNER"]
stopping = False


def stop(*_):
    global stopping
    stopping = True
    if manner != "drains":
        os._exit(0)


signal.signal(signal.SIGTERM, stop)
broker = Broker()
if sys.argv[1:2] == ["enqueue"]:
    broker.add("jobs", sys.argv[2])
    sys.exit()
if sys.argv[1:2] == ["done"]:
    print("\n".join(broker.list("done")))
    sys.exit()

acknowledges_late = manner in ("redelivered", "repeats")
while not stopping:
    job = broker.take(acknowledges_late)
    if job is None:
        continue
    if manner == "repeats":
        broker.add("done", job)
    time.sleep(float(os.environ["JOB_SECONDS"]))
    # A stop between the two writes would make the outcome a matter of chance.
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    if manner != "repeats":
        broker.add("done", job)
    if acknowledges_late:
        broker.acknowledge(job)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGTERM})
