const ESCAPES: Readonly<Record<string, string>> = { '\n': 'n', '\r': 'r', '\t': 't', '\0': '0' };
const UNESCAPES: Readonly<Record<string, string>> = {
  a: '\x07',
  b: '\b',
  e: '\x1b',
  f: '\f',
  n: '\n',
  r: '\r',
  t: '\t',
  v: '\v',
  0: '\0',
};

function escaped(character: string): string {
  return `\\${ESCAPES[character] ?? character}`;
}

/** A string literal. What lies between its quotes is also valid as a parameter's text. */
export function quoteString(text: string): string {
  return `'${text.replace(/['\\\n\r\t\0]/g, escaped)}'`;
}

/** A string literal for bytes that need not be UTF-8. */
export function quoteBytes(bytes: Buffer): string {
  return quoteString(bytes.toString('latin1')).replace(
    /[\x80-\xff]/g,
    (byte) => `\\x${byte.charCodeAt(0).toString(16)}`,
  );
}

export function quoteIdentifier(name: string): string {
  return `\`${name.replace(/[`\\\n\r\t\0]/g, escaped)}\``;
}

/** What a string literal, heredoc or quoted identifier stands for. */
export function unquote(quoted: string): string {
  const quote = quoted.charAt(0);
  if (quote === '$') {
    const tagLength = quoted.indexOf('$', 1) + 1;
    return quoted.slice(tagLength, -tagLength);
  }
  return quoted.slice(1, -1).replace(/\\x([\da-f]{2})|\\(.)|(['"`])\3/gis, (match, hex, character) => {
    if (hex) return String.fromCharCode(Number.parseInt(hex, 16));
    if (character) return UNESCAPES[character] ?? (/['"`\\/=]/.test(character) ? character : match);
    return match[0] === quote ? quote : match;
  });
}
