// Stands in for a real model. Whatever it is asked, it makes the same calls, and stops at the first that fails.

import { MockLanguageModelV3 } from "ai/test";

type Prompt = Parameters<MockLanguageModelV3["doGenerate"]>[0]["prompt"];
type Content = Awaited<ReturnType<MockLanguageModelV3["doGenerate"]>>["content"][number];

const CHART = `
import matplotlib.pyplot as plt
import pandas as pd

pd.read_csv("prices.csv").plot(x="month", y="price", title="Prices by month")
plt.savefig("report/chart.png")
plt.show()
`;

const SCRIPT = [
  { toolName: "run_command", input: { command: "curl -fsS -o prices.csv http://prices.example/prices.csv" } },
  { toolName: "run_code", input: { code: CHART } },
  { toolName: "show_preview", input: { port: 8000 } },
];

function nextStep(prompt: Prompt): Content {
  const turn = prompt.slice(prompt.findLastIndex((message) => message.role === "user"));
  const results = turn.filter((message) => message.role === "tool").map((message) => JSON.stringify(message.content));
  if (/"error-text"|exit_code\\?":[^0]/.test(results.at(-1) ?? "")) {
    return {
      type: "text",
      text: `I could not ${["get the prices", "draw the chart", "show the report"][results.length - 1]}.`,
    };
  }
  const step = SCRIPT.at(results.length);
  if (!step) return { type: "text", text: "Here are the chart and the report." };
  return {
    type: "tool-call",
    toolCallId: crypto.randomUUID(),
    toolName: step.toolName,
    input: JSON.stringify(step.input),
  };
}

export function scriptedModel(): MockLanguageModelV3 {
  return new MockLanguageModelV3({
    doGenerate({ prompt }) {
      const content = nextStep(prompt);
      return Promise.resolve({
        content: [content],
        finishReason: { unified: content.type === "text" ? "stop" : "tool-calls", raw: undefined },
        usage: {
          inputTokens: { total: 0, noCache: 0, cacheRead: 0, cacheWrite: 0 },
          outputTokens: { total: 0, text: 0, reasoning: 0 },
        },
        warnings: [],
      });
    },
  });
}
