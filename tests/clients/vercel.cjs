// Drives the Vercel AI SDK for test_frameworks.py. Its argument is the server's address, and it prints what happened as JSON.
const { createOpenAI } = require("@ai-sdk/openai");
const { generateText, streamObject, streamText, tool } = require("ai");
const { z } = require("zod");

const [url, prompt, cutAt] = process.argv.slice(2);
const openai = createOpenAI({ baseURL: url });

async function twoTurns(model) {
  const messages = [{ role: "user", content: "My name is Sam." }];
  const first = await generateText({ model, messages });
  messages.push(...first.response.messages, { role: "user", content: "What is my name?" });
  return (await generateText({ model, messages })).text;
}

async function object(model) {
  const schema = z.object({ town: z.string(), country: z.string() });
  const result = streamObject({ model, schema, prompt: "I live in Leeds, in England. Where do I live?" });
  let parts = 0;
  for await (const _ of result.partialObjectStream) parts += 1;
  return { parts, value: await result.object };
}

async function commandsRun(model, maxOutputTokens) {
  const commands = [];
  const execute = async ({ command }) => commands.push(command);
  const run = tool({ description: "Run a shell command.", inputSchema: z.object({ command: z.string() }), execute });
  const settings = { model, prompt, tools: { run }, toolChoice: "required", maxOutputTokens };
  await streamText({ ...settings, onError() {} }).consumeStream();
  await generateText(settings).catch(() => {});
  return commands;
}

async function main() {
  const report = {};
  for (const [name, model] of [["responses", openai("turnstile")], ["chat", openai.chat("turnstile")]]) {
    report[name] = {
      answer: await twoTurns(model),
      object: await object(model),
      whole: await commandsRun(model),
      cut: await commandsRun(model, Number(cutAt)),
    };
  }
  console.log(JSON.stringify(report));
}

main();
