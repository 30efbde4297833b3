"""A queue in RabbitMQ."""
import time

import pika


class Broker:
    def __init__(self):
        self.channel = pika.BlockingConnection(pika.ConnectionParameters("queue.corp.invalid")).channel()
        self.channel.confirm_delivery()
        for queue in ("jobs", "done"):
            self.channel.queue_declare(queue, durable=True)

    def add(self, queue, job):
        self.channel.basic_publish("", queue, job)

    def list(self, queue):
        """Reads every message without acknowledging it, and then puts them all back."""
        jobs = []
        while (body := self.channel.basic_get(queue)[2]) is not None:
            jobs.append(body.decode())
        self.channel.close()
        return jobs

    def take(self, acknowledges_late):
        self.delivery, _, body = self.channel.basic_get("jobs", auto_ack=not acknowledges_late)
        if body is None:
            time.sleep(0.05)
            return None
        return body.decode()

    def acknowledge(self, _):
        self.channel.basic_ack(self.delivery.delivery_tag)
