// The official TypeScript SDK 2.x, left to choose its era.
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { capabilities, elicited, info, launch, plan, requestInit, sampled } from "./plan.ts";

const client = new Client(info, { capabilities, versionNegotiation: { mode: "auto" } });
client.setRequestHandler("elicitation/create", () => elicited);
client.setRequestHandler("sampling/createMessage", () => sampled);
await client.connect(
  launch ? new StdioClientTransport(launch) : new StreamableHTTPClientTransport(new URL(plan.url), { requestInit }),
);

const tools = (await client.listTools()).tools.map((tool) => tool.name);
const results: unknown[] = [];
let progress = 0;
for (const call of plan.calls) {
  results.push(await client.callTool(call, { onprogress: () => progress++ }));
}
const prompt = await client.getPrompt({ name: plan.prompt });
const resource = await client.readResource({ uri: plan.resource });
console.log(JSON.stringify({ era: client.getProtocolEra(), tools, results, progress, prompt, resource }));
await client.close();
