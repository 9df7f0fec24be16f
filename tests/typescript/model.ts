// A model that makes the given calls in turn, and then says "done".

import { MockLanguageModelV3 } from "ai/test";
import type { PaddockTools } from "paddock-sandbox/ai";

export type Step = [tool: keyof PaddockTools, input: object];

const usage = {
  inputTokens: { total: 0, noCache: 0, cacheRead: 0, cacheWrite: 0 },
  outputTokens: { total: 0, text: 0, reasoning: 0 },
};

export function scripted(steps: Step[]): MockLanguageModelV3 {
  const model: MockLanguageModelV3 = new MockLanguageModelV3({
    doGenerate() {
      const turn = model.doGenerateCalls.length - 1;
      const step = steps[turn];
      return Promise.resolve({
        content: [
          step
            ? { type: "tool-call", toolCallId: `call-${turn}`, toolName: step[0], input: JSON.stringify(step[1]) }
            : { type: "text", text: "done" },
        ],
        finishReason: { unified: step ? "tool-calls" : "stop", raw: undefined },
        usage,
        warnings: [],
      });
    },
  });
  return model;
}
