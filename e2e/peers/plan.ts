/** What the Go test asks a client to do. See plan in clients_test.go. */
export interface Plan {
  url: string;
  key: string;
  /** If set, the client launches this in place of using the URL. */
  command?: [string, ...string[]];
  calls: { name: string; arguments: Record<string, unknown> }[];
  prompt: string;
  resource: string;
}

export const plan: Plan = JSON.parse(process.argv[2] ?? "");

export const info = { name: "test", version: "1" };
export const capabilities = { elicitation: { form: {} }, sampling: {} };
export const requestInit = { headers: { Authorization: `Bearer ${plan.key}` } };
export const launch = plan.command && {
  command: plan.command[0],
  args: plan.command.slice(1),
  env: { GATEHOUSE_URL: plan.url, GATEHOUSE_KEY: plan.key },
};

export const elicited = { action: "accept", content: { name: "Ana" } } as const;
export const sampled = { role: "assistant", model: "test", content: { type: "text", text: "sampled text" } } as const;
