/** Everyday work through the AWS SDK for JavaScript at its default settings. */

import assert from "node:assert/strict";
import * as fs from "node:fs";
import { devNull } from "node:os";
import { dirname, join } from "node:path";
import type { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { describe, it } from "node:test";
import { pathToFileURL } from "node:url";

import { GetObjectCommand, paginateListObjectsV2, PutObjectCommand, S3Client } from "@aws-sdk/client-s3";
import { Upload } from "@aws-sdk/lib-storage";
import { getSignedUrl } from "@aws-sdk/s3-request-presigner";

import { connect, MODERN } from "./agent.js";
import { fileAt, Folder, largeArchive, MASTER_KEY, PNG, REPOSITORY, sha256, smallArchive } from "./harness.js";

// Hides the user's own settings from the SDK, and keeps it from looking for other keys.
for (const name of Object.keys(process.env)) if (name.startsWith("AWS_")) Reflect.deleteProperty(process.env, name);
process.env.AWS_CONFIG_FILE = process.env.AWS_SHARED_CREDENTIALS_FILE = devNull;
process.env.AWS_EC2_METADATA_DISABLED = "true";

const Bucket = "files";
const AWKWARD_NAMES = ["日本 語.txt", "a+b=c&d.txt", "100% #1?.txt", "%2F%20.txt", `<it's> "(a)" [b]~;,@$!*.txt`];
const TEXTS = new Map([...AWKWARD_NAMES.map((name) => [name, name] as const), ["empty", ""]]);

async function start(folder: Folder): Promise<S3Client> {
  const { url: endpoint } = await folder.serve();
  const credentials = { accessKeyId: "master", secretAccessKey: MASTER_KEY };
  return new S3Client({ endpoint, credentials, region: "us-east-1" });
}

/** A second process on the server's data folder. */
const agentOn = (folder: Folder) => connect(folder, { sdk: 2, transport: "stdio", protocol: MODERN });

async function get(client: S3Client, Key: string): Promise<Readable> {
  return (await client.send(new GetObjectCommand({ Bucket, Key }))).Body as Readable;
}

/** The SHA-256 of each file under `root`, by relative path. */
async function digests(root: string): Promise<Map<string, string>> {
  const found = new Map<string, string>();
  for (const name of fs.readdirSync(root, { recursive: true, encoding: "utf8" })) {
    if (fs.statSync(join(root, name)).isFile()) found.set(name, (await fileAt(join(root, name))).sha256);
  }
  return found;
}

describe("AWS SDK", () => {
  it("sends a tree up and down, and it reads back through MCP", async (test) => {
    const folder = new Folder(test);
    const [client, large] = [await start(folder), await largeArchive()];
    const [source, copy] = [join(folder.local, "source"), join(folder.local, "copy")];
    fs.cpSync(join(REPOSITORY, "crates"), join(source, "crates"), { recursive: true });
    for (const [name, text] of TEXTS) fs.writeFileSync(join(source, name), text);
    fs.linkSync(large.path, join(source, "large.tar"));
    const expected = await digests(source);

    for (const Key of expected.keys()) {
      await new Upload({ client, params: { Bucket, Key, Body: fs.createReadStream(join(source, Key)) } }).done();
    }
    for await (const page of paginateListObjectsV2({ client, pageSize: 25 }, { Bucket })) {
      for (const { Key = "" } of page.Contents ?? []) {
        fs.mkdirSync(dirname(join(copy, Key)), { recursive: true });
        await pipeline(await get(client, Key), fs.createWriteStream(join(copy, Key)));
      }
    }
    assert.deepEqual(await digests(copy), expected);
    fs.rmSync(join(copy, "large.tar"));

    const agent = await agentOn(folder);
    for (const name of [...expected.keys()].filter((name) => TEXTS.has(name) || name.endsWith(".rs"))) {
      assert.equal(await agent.read(`files/${name}`), fs.readFileSync(join(source, name), "utf8"));
    }
    await agent.call("store_copy", { from: "files/large.tar", to: pathToFileURL(join(copy, "large.tar")).href });
    assert.equal((await fileAt(join(copy, "large.tar"))).sha256, large.sha256);
  });

  it("reads what MCP writes", async (test) => {
    const folder = new Folder(test);
    const [client, agent] = [await start(folder), await agentOn(folder)];
    for (const [Key, text] of TEXTS) {
      await agent.call("store_write", { ref: `files/${Key}`, text });
      const { Body } = await client.send(new GetObjectCommand({ Bucket, Key }));
      assert.equal(await Body?.transformToString(), text);
    }
    await agent.call("store_write", { ref: "files/picture.png", base64: fs.readFileSync(PNG, "base64") });
    assert.equal(await sha256(await get(client, "picture.png")), (await fileAt(PNG)).sha256);
  });

  it("puts a stream, whose checksum follows in a trailer", async (test) => {
    const [client, archive] = [await start(new Folder(test)), await smallArchive()];
    const target = { Bucket, Key: "archive.tar" };
    const put = await client.send(new PutObjectCommand({ ...target, Body: fs.createReadStream(archive.path) }));
    const got = await client.send(new GetObjectCommand(target));
    assert.equal(await sha256(got.Body as Readable), archive.sha256);
    assert.ok(put.ChecksumCRC32);
    assert.deepEqual([got.ChecksumCRC32, got.ContentEncoding], [put.ChecksumCRC32, undefined]);
  });

  for (const extra of [{}, { ContentType: "text/markdown", Metadata: { author: "an agent" } }]) {
    it(`presigns a PUT and a GET with ${JSON.stringify(extra)}`, async (test) => {
      const client = await start(new Folder(test));
      const [target, body] = [{ Bucket, Key: "日本 語.txt" }, "Ünïcode → 🧳\n"];
      const headers = { "content-type": extra.ContentType ?? "text/plain" };
      const link = await getSignedUrl(client, new PutObjectCommand({ ...target, ...extra }));
      const put = await fetch(link, { method: "PUT", headers, body });
      assert.equal(put.status, 200, await put.text());
      const got = await fetch(await getSignedUrl(client, new GetObjectCommand(target)));
      assert.equal(await got.text(), body);
      assert.equal(got.headers.get("content-type"), headers["content-type"]);
      assert.equal(got.headers.get("x-amz-meta-author"), extra.Metadata?.author ?? null);
    });
  }
});
