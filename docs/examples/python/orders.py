"""Expires the orders that are not paid in time."""

import os
import sys
import time

import pika

URL = os.environ.get("AMQP_URL", "amqp://guest:guest@localhost:5672/%2F")
TIMEOUT_MS = 15 * 60 * 1000


def declare(channel):
    channel.exchange_declare("orders.timers", "x-delayed-message", durable=True, arguments={"x-delayed-type": "direct"})
    channel.queue_declare("orders.failed", durable=True)
    channel.queue_declare("orders.due", durable=True, arguments={
        "x-queue-type": "quorum",
        # A rejected message comes again after 1 second, and then after 2.
        "x-delayed-retry-type": "all",
        "x-delayed-retry-min": 1000,
        "x-delayed-retry-max": 60_000,
        "x-delivery-limit": 2,
        # What fails a third time, or finds the queue full, goes to orders.failed.
        "x-max-length": 100_000,
        "x-overflow": "reject-publish",
        "x-dead-letter-exchange": "",
        "x-dead-letter-routing-key": "orders.failed",
    })
    channel.queue_bind("orders.due", "orders.timers", "timeout")


def publish(channel, order, headers):
    """Returns once the broker has the change on disk."""
    channel.basic_publish("orders.timers", "timeout", order, pika.BasicProperties(headers=headers))


def place(channel, order):
    # With "keep", sending this again after a lost confirm starts no second timer.
    publish(channel, order, {"x-delay": TIMEOUT_MS, "x-schedule-key": order, "x-schedule-on-conflict": "keep"})
    print("placed", order)


def pay(channel, order):
    publish(channel, order, {"x-schedule-cancel": order})
    print("paid", order)


def expire(order):
    # Your work goes here. A timeout can cross a payment, or come twice, so let the database decide:
    #   UPDATE orders SET state = 'expired' WHERE id = ? AND state = 'unpaid'
    if order == "broken":
        raise RuntimeError("the warehouse does not answer")
    print("expired", order, flush=True)


def work(channel):
    channel.basic_qos(prefetch_count=10)
    print("waiting for timeouts", flush=True)
    for delivery, _, body in channel.consume("orders.due"):
        try:
            expire(body.decode())
        except Exception as error:
            print(f"failed {body.decode(errors='replace')}: {error}", flush=True)
            channel.basic_reject(delivery.delivery_tag, requeue=True)
        else:
            channel.basic_ack(delivery.delivery_tag)
    raise ConnectionError("the broker has ended the consumer")


def run(command, *args):
    """Each command is safe to repeat, so it starts over until the broker is there."""
    while True:
        try:
            with pika.BlockingConnection(pika.URLParameters(URL)) as connection:
                channel = connection.channel()
                channel.confirm_delivery()
                declare(channel)
                return command(channel, *args)
        except (pika.exceptions.AMQPError, OSError) as error:
            print(f"trying again: {error!r}", file=sys.stderr)
            time.sleep(1)


match sys.argv[1:]:
    case ["place", order]:
        run(place, order)
    case ["pay", order]:
        run(pay, order)
    case ["work"]:
        run(work)
    case _:
        sys.exit("usage: orders.py place ORDER | pay ORDER | work")
