// The official TypeScript SDK 1.x, which speaks the legacy era.
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { CreateMessageRequestSchema, ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";
import { capabilities, elicited, info, launch, plan, requestInit, sampled } from "./plan.ts";

const client = new Client(info, { capabilities });
client.setRequestHandler(ElicitRequestSchema, () => elicited);
client.setRequestHandler(CreateMessageRequestSchema, () => sampled);
await client.connect(
  launch ? new StdioClientTransport(launch) : new StreamableHTTPClientTransport(new URL(plan.url), { requestInit }),
);

const tools = (await client.listTools()).tools.map((tool) => tool.name);
const results: unknown[] = [];
let progress = 0;
for (const call of plan.calls) {
  // This uses a task where the tool's definition offers one.
  const options = { onprogress: () => progress++ };
  for await (const message of client.experimental.tasks.callToolStream(call, undefined, options)) {
    if (message.type === "error") throw message.error;
    if (message.type === "result") results.push(message.result);
  }
}
const prompt = await client.getPrompt({ name: plan.prompt });
const resource = await client.readResource({ uri: plan.resource });
await client.ping();
console.log(JSON.stringify({ era: "legacy", tools, results, progress, prompt, resource }));
await client.close();
