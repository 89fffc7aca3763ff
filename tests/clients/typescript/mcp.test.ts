/** An agent's main job, through the official TypeScript clients, on each transport and in each protocol era. */

import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { copyFileSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, it, type TestContext } from "node:test";
import { pathToFileURL } from "node:url";

import { type Agent, connect, LEGACY, MODERN, type Setup, textOf } from "./agent.js";
import {
  answers,
  downloadSha256,
  fileAt,
  Folder,
  largeArchive,
  PNG,
  rustSources,
  smallArchive,
  upload,
  waitUntil,
} from "./harness.js";

const SETUPS = (["stdio", "http"] as const).flatMap((transport): Setup[] => [
  { sdk: 2, transport, protocol: MODERN },
  { sdk: 2, transport, protocol: LEGACY },
  { sdk: 1, transport, protocol: LEGACY },
]);

const SOURCES = new Map(rustSources().map(([path, text]) => [`files/${path}`, text]));
const SOURCE_SIZES = [...SOURCES].map(([ref, text]) => [ref, Buffer.byteLength(text)]);
const LIB = "files/crates/store/src/lib.rs";
const LIB_TEXT = SOURCES.get(LIB) ?? assert.fail(`${LIB} is not among the sources`);
const PICTURE = await fileAt(PNG);
const PICTURE_BASE64 = readFileSync(PNG, "base64");

async function writeSources(agent: Agent): Promise<void> {
  for (const [ref, text] of SOURCES) await agent.call("store_write", { ref, text });
}

async function writePicture(agent: Agent): Promise<void> {
  await agent.call("store_write", { ref: "files/picture.png", base64: PICTURE_BASE64 });
}

for (const setup of SETUPS) {
  describe(`SDK ${String(setup.sdk)}, ${setup.transport}, ${setup.protocol}`, () => {
    const start = (test: TestContext) => connect(new Folder(test), setup);

    it("offers the tools with annotations", async (test) => {
      const { tools } = await (await start(test)).client.listTools();
      const readOnly = (name: string) => tools.find((tool) => tool.name === name)?.annotations?.readOnlyHint;
      for (const name of ["store_list", "store_inspect", "store_read"]) assert.equal(readOnly(name), true, name);
      for (const name of ["store_write", "store_copy", "store_delete", "store_link"]) {
        assert.equal(readOnly(name), false, name);
      }
    });

    it("lists and links source code", async (test) => {
      const agent = await start(test);
      await writeSources(agent);
      assert.ok((await agent.call("store_list", {})).fields.prefixes?.includes("files/"));
      assert.deepEqual((await agent.call("store_list", { prefix: "files/" })).fields.prefixes, ["files/crates/"]);
      assert.deepEqual(await agent.listing("files/"), SOURCE_SIZES);
      assert.equal(await downloadSha256(await agent.link(LIB)), createHash("sha256").update(LIB_TEXT).digest("hex"));
    });

    it("reads pages that rejoin exactly", async (test) => {
      const agent = await start(test);
      // The last line is longer than a page, so pages must end inside it, between characters of several bytes.
      const text = [...SOURCES.values()].join("") + "é→🧳".repeat(5000);
      await agent.call("store_write", { ref: "files/all.rs", text });
      const pages = (await agent.pages("store_read", { ref: "files/all.rs" })).map(textOf);
      assert.equal(pages.join(""), text);
      assert.ok(pages.every((page) => Buffer.byteLength(page) < 10_000 && page.split("\n").length <= 250));
    });

    it("reads a picture as an image, and links it unchanged", async (test) => {
      const agent = await start(test);
      await writePicture(agent);
      const { content } = await agent.call("store_read", { ref: "files/picture.png" });
      assert.deepEqual(content, [{ type: "image", mimeType: "image/png", data: PICTURE_BASE64 }]);
      assert.equal(await downloadSha256(await agent.link("files/picture.png")), PICTURE.sha256);
    });

    it("copies local files over stdio only", async (test) => {
      const folder = new Folder(test);
      const agent = await connect(folder, setup);
      const [original, copy] = [join(folder.local, "my picture.png"), join(folder.local, "copy.png")];
      copyFileSync(PNG, original);
      const fails = setup.transport === "http";
      const answer = await agent.call("store_copy", { from: pathToFileURL(original).href, to: "files/a.png" }, { fails });
      if (fails) {
        assert.equal(answer.fields.error, "AccessDenied");
        assert.deepEqual(await agent.listing("files/"), []);
      } else {
        await agent.call("store_copy", { from: "files/a.png", to: pathToFileURL(copy).href });
        assert.equal((await fileAt(copy)).sha256, PICTURE.sha256);
      }
    });

    it("serves objects as resources", async (test) => {
      const agent = await start(test);
      await agent.call("store_write", { ref: "files/my crate/lib.rs", text: LIB_TEXT });
      await writePicture(agent);
      const [source, picture] = ["holdall://files/my%20crate/lib.rs", "holdall://files/picture.png"];

      const { resourceTemplates } = await agent.client.listResourceTemplates();
      assert.ok(resourceTemplates.some(({ uriTemplate }) => uriTemplate === "holdall://{bucket}/{+key}"));
      const listed = (await agent.client.listResources()).resources.map(({ uri }) => uri);
      assert.deepEqual(listed, [source, picture]);

      const read = async (uri: string) => (await agent.client.readResource({ uri })).contents;
      const texts = (await read(source)).map((contents) => "text" in contents && contents.text);
      assert.deepEqual(texts, [LIB_TEXT]);
      assert.deepEqual(await read(picture), [{ uri: picture, mimeType: "image/png", blob: PICTURE_BASE64 }]);
      await assert.rejects(read("holdall://files/absent.txt"), /absent\.txt/);
    });

    it("gives long listings in pages", async (test) => {
      const agent = await start(test);
      const refs = Array.from({ length: 260 }, (_, number) => `files/${String(number).padStart(3, "0")}.txt`);
      for (const ref of refs) await agent.call("store_write", { ref, text: "x" });
      const listed = (await agent.listing("files/")).map(([ref]) => ref);
      assert.deepEqual(listed, refs);
      const names: string[] = [];
      let cursor: string | undefined;
      do {
        const page = await agent.client.listResources({ cursor });
        names.push(...page.resources.map(({ name }) => name));
        cursor = page.nextCursor;
      } while (cursor !== undefined && names.length <= refs.length);
      assert.deepEqual(names, refs);
    });

    it("keeps everything through a kill", async (test) => {
      // Links do not depend on the protocol era, so the large transfer is made once for each transport.
      const archive = await (setup.protocol === MODERN ? largeArchive() : smallArchive());
      const folder = new Folder(test);
      let agent = await connect(folder, setup);
      await writeSources(agent);
      await writePicture(agent);
      await upload(await agent.link("files/archive.tar", "PUT"), archive.path);
      const link = new URL(await agent.link("files/archive.tar"));
      assert.equal(await downloadSha256(link.href), archive.sha256);
      await agent.kill();

      agent = await connect(folder, setup);
      // An HTTP server is given a new port. Only stdio remembers one.
      if (setup.transport === "http") link.port = new URL(await agent.link("files/picture.png")).port;
      await waitUntil(() => answers(link.href), "the earlier link to be served");
      assert.equal(await downloadSha256(link.href), archive.sha256);
      const expected = [["files/archive.tar", archive.size], ...SOURCE_SIZES, ["files/picture.png", PICTURE.size]];
      assert.deepEqual(await agent.listing("files/"), expected);
      for (const [ref, text] of SOURCES) assert.equal(await agent.read(ref), text, ref);
      assert.equal(await downloadSha256(await agent.link("files/picture.png")), PICTURE.sha256);
    });
  });
}
