/** The official MCP clients, each connected to a Holdall process of its own. */

import assert from "node:assert/strict";

import { type CallToolResult, Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { Client as ClientV1 } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport as StdioV1 } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport as HttpV1 } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import type { Transport as TransportV1 } from "@modelcontextprotocol/sdk/shared/transport.js";

import { BINARY, environment, type Folder, MASTER_KEY } from "./harness.js";

export const MODERN = "2026-07-28";
export const LEGACY = "2025-11-25";

export interface Setup {
  /** `@modelcontextprotocol/client` 2, or `@modelcontextprotocol/sdk` 1. */
  sdk: 1 | 2;
  transport: "stdio" | "http";
  protocol: typeof MODERN | typeof LEGACY;
}

/** Those fields of an answer's closing JSON object that the tests read. */
interface Fields {
  cursor?: string;
  complete?: boolean;
  error?: string;
  objects?: { ref: string; size: number }[];
  prefixes?: string[];
  url?: string;
}

interface Answer {
  /** The blocks before the closing JSON object. */
  content: CallToolResult["content"];
  fields: Fields;
}

export function textOf({ content: [block, ...others] }: Answer): string {
  assert.ok(block?.type === "text" && others.length === 0);
  return block.text;
}

export class Agent {
  constructor(
    readonly client: Client | ClientV1,
    /** Sends the server SIGKILL and waits for its end. */
    readonly kill: () => Promise<void>,
  ) {}

  async call(name: string, args: Record<string, unknown>, { fails = false } = {}): Promise<Answer> {
    const result = (await this.client.callTool({ name, arguments: args })) as CallToolResult;
    assert.equal(result.isError ?? false, fails, JSON.stringify(result));
    const [content, last] = [result.content.slice(0, -1), result.content.at(-1)];
    assert.ok(last?.type === "text");
    const fields = JSON.parse(last.text) as Fields;
    assert.deepEqual(result.structuredContent, content.length > 0 || fails ? undefined : fields);
    return { content, fields };
  }

  async pages(name: string, args: Record<string, unknown>): Promise<Answer[]> {
    const pages: Answer[] = [];
    let cursor: string | undefined;
    do {
      const page = await this.call(name, { ...args, cursor });
      assert.equal(page.fields.complete, page.fields.cursor === undefined);
      assert.ok(page.fields.complete || page.fields.cursor !== cursor);
      pages.push(page);
      cursor = page.fields.cursor;
    } while (cursor !== undefined);
    return pages;
  }

  async read(ref: string): Promise<string> {
    return (await this.pages("store_read", { ref })).map(textOf).join("");
  }

  async listing(prefix: string): Promise<[string, number][]> {
    const pages = await this.pages("store_list", { prefix, recursive: true });
    return pages.flatMap((page) => page.fields.objects ?? []).map(({ ref, size }) => [ref, size]);
  }

  async link(ref: string, method = "GET"): Promise<string> {
    const { url = "" } = (await this.call("store_link", { ref, method })).fields;
    assert.match(url, /^http:\/\/127\.0\.0\.1:/);
    return url;
  }
}

/** Starts Holdall on `folder`, and checks that the setup's protocol is negotiated. */
export async function connect(folder: Folder, { sdk, transport: kind, protocol }: Setup): Promise<Agent> {
  const server = kind === "http" ? await folder.serve() : undefined;
  const http = { requestInit: { headers: { Authorization: `Bearer ${MASTER_KEY}` } } };
  const args = folder.arguments("stdio", { flags: ["--allow-dir", folder.local] });
  const stdio = { command: BINARY, args, env: environment(), stderr: "ignore" as const };
  const info = { name: "holdall-client-tests", version: "0" };

  let client, transport, negotiated: string | undefined;
  if (sdk === 2) {
    transport = server
      ? new StreamableHTTPClientTransport(new URL("/mcp", server.url), http)
      : new StdioClientTransport(stdio);
    client = new Client(info, { versionNegotiation: { mode: protocol === MODERN ? "auto" : "legacy" } });
    await client.connect(transport);
    negotiated = client.getNegotiatedProtocolVersion();
  } else {
    transport = server ? new HttpV1(new URL("/mcp", server.url), http) : new StdioV1(stdio);
    // This client tells the negotiated version to its transport alone.
    const told: TransportV1 = transport;
    const tell = told.setProtocolVersion?.bind(told);
    told.setProtocolVersion = (version) => {
      negotiated = version;
      tell?.(version);
    };
    client = new ClientV1(info);
    await client.connect(transport);
  }
  folder.defer(() => client.close());
  assert.equal(negotiated, protocol);

  const killStdio = () =>
    new Promise<void>((resolve) => {
      assert.ok("pid" in transport && transport.pid);
      client.onclose = resolve;
      process.kill(transport.pid, "SIGKILL");
    });
  return new Agent(client, server?.kill ?? killStdio);
}
