// The Vercel AI SDK, as `sdks.py` runs it. It prints a line for each flow.

import { createAnthropic } from "@ai-sdk/anthropic";
import { createOpenAI } from "@ai-sdk/openai";
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { generateText, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

globalThis.AI_SDK_LOG_WARNINGS = false;
const server = { baseURL: `${process.argv[2]}/v1`, apiKey: "unused" };
const providerOptions = process.env.THINKS ? { anthropic: { thinking: { type: "adaptive" } } } : {};
const models = {
  chat: createOpenAI(server).chat("default"),
  "compatible chat": createOpenAICompatible({ name: "homespun", ...server })("default"),
  Responses: createOpenAI(server).responses("default"), // its second turn refers to items by id
  Messages: createAnthropic(server)("default"),
};

async function run(model, ask, flow) {
  const add = tool({
    inputSchema: z.object({ a: z.number().int(), b: z.number().int() }),
    execute: ({ a, b }) => {
      flow.calls.push([a, b]);
      return `sum=${a + b}`;
    },
  });
  const messages = [];
  for (const content of ["Call add.", "And again?"]) {
    messages.push({ role: "user", content });
    const options = { model, messages, tools: { add }, stopWhen: stepCountIs(3), maxRetries: 0 };
    const result = await ask({ ...options, providerOptions });
    flow.answers.push(await result.text);
    messages.push(...(await result.response).messages);
  }
}

for (const [dialect, model] of Object.entries(models)) {
  for (const ask of [generateText, streamText]) {
    const name = `AI SDK, ${dialect}${ask === streamText ? ", streamed" : ""}`;
    const flow = { name, calls: [], answers: [] };
    await run(model, ask, flow).catch((error) => flow.answers.push(String(error)));
    console.log(JSON.stringify(flow));
  }
}
