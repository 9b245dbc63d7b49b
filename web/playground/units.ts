export const figure = new Intl.NumberFormat('en', { maximumSignificantDigits: 3 }).format;

export function formatBytes(bytes: number): string {
  const power = Math.min(3, Math.floor(Math.log10(bytes || 1) / 3));
  return `${figure(bytes / 1000 ** power)} ${['B', 'kB', 'MB', 'GB'][power]}`;
}
