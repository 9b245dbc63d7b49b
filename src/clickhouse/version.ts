/** Livehouse sends settings and reads columns that older servers lack. */
export const OLDEST_VERSION = '24.8';

/** Compares the year and month of what `version()` gives. */
export function isOlder(version: string, than: string): boolean {
  const rank = (text: string): number => {
    const [year = 0, month = 0] = text.split('.').map(Number);
    return year * 100 + month;
  };
  return rank(version) < rank(than);
}
