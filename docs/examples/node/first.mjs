// Sends a message with a delay, and waits for it.
import amqp from "amqplib";

const connection = await amqp.connect(process.env.AMQP_URL ?? "amqp://guest:guest@localhost:5672/%2F");
const channel = await connection.createConfirmChannel();
await channel.assertExchange("later", "x-delayed-message", { arguments: { "x-delayed-type": "direct" } });
await channel.assertQueue("greetings");
await channel.bindQueue("greetings", "later", "greet");

channel.publish("later", "greet", Buffer.from("hello"), { headers: { "x-delay": 2000 } });
await channel.waitForConfirms(); // the message is now on disk
console.log("sent, due in 2 seconds");

const message = await new Promise((resolve) => channel.consume("greetings", resolve));
console.log("received", message.content.toString());
channel.ack(message);
await channel.close(); // or the connection might close before the ack is sent
await connection.close();
