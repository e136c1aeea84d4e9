"""Sends a message with a delay, and waits for it."""

import os

import pika

url = os.environ.get("AMQP_URL", "amqp://guest:guest@localhost:5672/%2F")

with pika.BlockingConnection(pika.URLParameters(url)) as connection:
    channel = connection.channel()
    channel.exchange_declare("later", "x-delayed-message", durable=True, arguments={"x-delayed-type": "direct"})
    channel.queue_declare("greetings", durable=True)
    channel.queue_bind("greetings", "later", "greet")

    channel.confirm_delivery()  # a publish now returns once the message is on disk
    channel.basic_publish("later", "greet", b"hello", pika.BasicProperties(headers={"x-delay": 2000}))
    print("sent, due in 2 seconds")

    delivery, _, body = next(channel.consume("greetings"))
    print("received", body.decode())
    channel.basic_ack(delivery.delivery_tag)
