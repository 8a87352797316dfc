// The official TypeScript SDK 1.x signs in, calls a tool and prints the result.
import { rejects } from "node:assert/strict";
import { type OAuthDiscoveryState, UnauthorizedError } from "@modelcontextprotocol/sdk/client/auth.js";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import type { OAuthClientInformationMixed, OAuthTokens } from "@modelcontextprotocol/sdk/shared/auth.js";
import { Application, endpoint, tool } from "./sso-browser.ts";

const authProvider = new Application<OAuthClientInformationMixed, OAuthTokens, OAuthDiscoveryState>();
const newClient = () => new Client({ name: "test", version: "1" });
const newTransport = () => new StreamableHTTPClientTransport(new URL(endpoint), { authProvider });

const refused = newTransport();
await rejects(newClient().connect(refused), UnauthorizedError);
await refused.finishAuth(authProvider.callback.get("code") ?? "");

const client = newClient();
await client.connect(newTransport());
console.log(JSON.stringify(await client.callTool({ name: tool, arguments: {} })));
await client.close();
