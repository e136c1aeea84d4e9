// Expires the orders that are not paid in time.
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import amqp from "amqplib";

const url = process.env.AMQP_URL ?? "amqp://guest:guest@localhost:5672/%2F";
const timeoutMs = 15 * 60 * 1000;

async function declare(channel) {
  await channel.assertExchange("orders.timers", "x-delayed-message", { arguments: { "x-delayed-type": "direct" } });
  await channel.assertQueue("orders.failed");
  await channel.assertQueue("orders.due", {
    arguments: {
      "x-queue-type": "quorum",
      // A rejected message comes again after 1 second, and then after 2.
      "x-delayed-retry-type": "all",
      "x-delayed-retry-min": 1000,
      "x-delayed-retry-max": 60_000,
      "x-delivery-limit": 2,
      // What fails a third time, or finds the queue full, goes to orders.failed.
      "x-max-length": 100_000,
      "x-overflow": "reject-publish",
      "x-dead-letter-exchange": "",
      "x-dead-letter-routing-key": "orders.failed",
    },
  });
  await channel.bindQueue("orders.due", "orders.timers", "timeout");
}

// Resolves once the broker has the change on disk.
function publish(channel, order, headers) {
  channel.publish("orders.timers", "timeout", Buffer.from(order), { headers });
  return channel.waitForConfirms();
}

async function place(channel, order) {
  // With "keep", sending this again after a lost confirm starts no second timer.
  await publish(channel, order, { "x-delay": timeoutMs, "x-schedule-key": order, "x-schedule-on-conflict": "keep" });
  console.log("placed", order);
}

async function pay(channel, order) {
  await publish(channel, order, { "x-schedule-cancel": order });
  console.log("paid", order);
}

async function expire(order) {
  // Your work goes here. A timeout can cross a payment, or come twice, so let the database decide:
  //   UPDATE orders SET state = 'expired' WHERE id = ? AND state = 'unpaid'
  if (order === "broken") throw new Error("the warehouse does not answer");
  console.log("expired", order);
}

async function handle(channel, message) {
  if (message === null) return channel.close(); // the broker has ended the consumer
  try {
    await expire(message.content.toString());
  } catch (error) {
    console.log(`failed ${message.content}: ${error.message}`);
    return channel.reject(message, true);
  }
  channel.ack(message);
}

async function work(channel) {
  await channel.prefetch(10);
  console.log("waiting for timeouts");
  // An ack on a closed channel throws, and the broker then delivers the message again.
  const consuming = channel.consume("orders.due", (message) => handle(channel, message).catch(console.error));
  await Promise.all([consuming, once(channel, "close")]);
  throw new Error("the channel has closed");
}

// Each command is safe to repeat, so it starts over until the broker is there.
async function run(command, order) {
  for (;;) {
    let connection;
    try {
      connection = await amqp.connect(url);
      connection.on("error", () => {}); // it also fails the call that is under way
      const channel = await connection.createConfirmChannel();
      await declare(channel);
      return await command(channel, order);
    } catch (error) {
      console.error("trying again:", error.message || error.code);
    } finally {
      await connection?.close().catch(() => {});
    }
    await sleep(1000);
  }
}

const [command, order] = process.argv.slice(2);
if (command === "place" && order) await run(place, order);
else if (command === "pay" && order) await run(pay, order);
else if (command === "work") await run(work);
else {
  console.error("usage: orders.mjs place ORDER | pay ORDER | work");
  process.exitCode = 1;
}
