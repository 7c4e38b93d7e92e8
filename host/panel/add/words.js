// A command line and its words. No shell reads it: quotes only keep words together.

/** @type {(line: string) => string[]} */
export function splitWords(line) {
  const piece = /'([^']*)'|"((?:[^"\\]|\\.)*)"|\\(.)|([^\s'"\\]+)|(\s+)|(.)/gs;
  const words = [];
  let word;
  for (const [, single, double, escaped, bare, space, stray] of line.matchAll(piece)) {
    if (stray) throw new Error(`the command has a ${stray} that is not closed; close it or remove it`);
    if (escaped === "\n") continue;
    if (space && word !== undefined) words.push(word);
    word = space ? undefined : (word ?? "") + (single ?? double?.replace(/\\(["\\$`])/g, "$1") ?? escaped ?? bare);
  }
  return word === undefined ? words : [...words, word];
}

/** @type {(words?: string[]) => string} */
export const joinWords = (words = []) =>
  words.map((word) => (/^[^\s'"\\]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`)).join(" ");
