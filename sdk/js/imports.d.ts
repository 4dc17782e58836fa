// componentize-qjs provides these modules from the WIT.
declare module "berth:plugin/*";
// Only `testing.js` uses it, and no author should need Node's types for that.
declare module "node:child_process";
