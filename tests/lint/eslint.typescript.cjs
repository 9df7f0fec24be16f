// The lint rules of the TypeScript sources: the console's, and those that need types.
const typescript = require("typescript-eslint");

// node:test waits for each test itself.
const allowForKnownSafeCalls = [{ from: "package", package: "node:test", name: "test" }];

module.exports = [
  ...require("./eslint.config.cjs"),
  ...typescript.configs.recommendedTypeChecked,
  {
    languageOptions: { parserOptions: { projectService: true, tsconfigRootDir: process.cwd() } },
    rules: { "@typescript-eslint/no-floating-promises": ["error", { allowForKnownSafeCalls }] },
  },
];
