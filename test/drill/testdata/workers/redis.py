"""A queue in redis. A job that is not acknowledged goes back when its worker's connection has closed."""
import socket


class Broker:
    def __init__(self):
        self.stream = socket.create_connection(("queue.corp.invalid", 6379)).makefile("rw", newline="\r\n")
        self.taken = "taken:%s" % self.call("CLIENT", "ID")

    def call(self, *words):
        self.stream.write(" ".join(words) + "\n")
        self.stream.flush()
        return self.reply()

    def reply(self):
        line = self.stream.readline().strip()
        if line in ("$-1", "*-1"):
            return None
        if line[0] == "*":
            return [self.reply() for _ in range(int(line[1:]))]
        if line[0] == "$":
            return self.stream.read(int(line[1:]) + 2).strip()
        return line[1:]

    def add(self, queue, job):
        self.call("LPUSH", queue, job)

    def list(self, queue):
        return self.call("LRANGE", queue, "0", "-1")

    def take(self, acknowledges_late):
        if not acknowledges_late:
            return (self.call("BRPOP", "jobs", "0.2") or [None, None])[1]
        for taken in self.call("KEYS", "taken:*"):
            if not self.call("CLIENT", "LIST", "ID", taken.split(":")[1]):
                self.call("RPOPLPUSH", taken, "jobs")
        return self.call("BRPOPLPUSH", "jobs", self.taken, "0.2")

    def acknowledge(self, job):
        self.call("LREM", self.taken, "1", job)
