import js from "@eslint/js";

export default [
  js.configs.recommended,
  // A method names its arguments for those who override it.
  { languageOptions: { globals: { console: "readonly" } }, rules: { "no-unused-vars": ["error", { args: "none" }] } },
];
