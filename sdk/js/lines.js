// For a plugin in TypeScript, `berth plugin build` fills this in.

/**
 * For each compiled file, the line of the source that each of its lines came from.
 * @type {Record<string, number[] | undefined>}
 */
export const sourceLines = {};
