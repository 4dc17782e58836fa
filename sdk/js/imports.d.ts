// componentize-qjs provides these modules from the WIT.
declare module "berth:plugin/*";
