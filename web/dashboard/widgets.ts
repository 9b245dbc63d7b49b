import { BarController, BarElement, CategoryScale, Chart, LinearScale, Tooltip } from 'chart.js';

Chart.register(BarController, BarElement, CategoryScale, LinearScale, Tooltip);
Chart.defaults.color = '#8e99b3';
Chart.defaults.font.size = 0.9 * Number.parseFloat(getComputedStyle(document.body).fontSize);

const TICK_MS = 250;
const dollars = { style: 'currency', currency: 'USD' } as const;
const shortMoney = new Intl.NumberFormat('en', { ...dollars, notation: 'compact' }).format;
export const count = new Intl.NumberFormat('en', { maximumFractionDigits: 0 }).format;
export const money = new Intl.NumberFormat('en', { ...dollars, maximumFractionDigits: 0 }).format;

export function element(selector: string, within: ParentNode = document): HTMLElement {
  return within.querySelector(selector) as HTMLElement;
}

/** An amount that counts its way to each new value. */
export function ticker(target: Element): (amount: number) => void {
  let shown: number | undefined;
  let frame = 0;
  return (amount) => {
    const from = shown ?? amount;
    const startMs = performance.now();
    const step = (): void => {
      const progress = Math.min(1, (performance.now() - startMs) / TICK_MS);
      shown = from + (amount - from) * progress;
      target.textContent = money(shown);
      if (progress < 1) frame = requestAnimationFrame(step);
    };
    cancelAnimationFrame(frame);
    step();
  };
}

/** Bars of amounts, the last of them lit. */
export function barChart(panel: Element): (labels: string[], amounts: number[]) => void {
  const bars = { data: [] as number[], backgroundColor: [] as string[], borderRadius: 4 };
  const chart = new Chart(element('canvas', panel) as HTMLCanvasElement, {
    type: 'bar',
    data: { datasets: [bars] },
    options: {
      animation: false,
      maintainAspectRatio: false,
      scales: {
        x: { grid: { display: false }, ticks: { maxRotation: 0, maxTicksLimit: 12 } },
        y: { grid: { color: '#232c45' }, ticks: { maxTicksLimit: 5, callback: (at) => shortMoney(+at) } },
      },
    },
  });
  return (labels, amounts) => {
    chart.data.labels = labels;
    bars.data = amounts;
    bars.backgroundColor = amounts.map((_, index) => (index < amounts.length - 1 ? '#4c8dff' : '#ffc53d'));
    chart.update();
  };
}

export interface Item {
  readonly key: unknown;
  readonly name: string;
  readonly note: string;
  readonly amount: number;
}

/** A list in which an item keeps its element, and so slides to its new rank. */
export function list(panel: Element): (items: Item[]) => void {
  const template = element('li', (element('#row') as HTMLTemplateElement).content);
  const parent = element('ol', panel);
  const rows = new Map<unknown, HTMLElement>();
  return (items) => {
    for (const [key, row] of rows) {
      if (items.some((item) => item.key === key)) continue;
      row.remove();
      rows.delete(key);
    }
    const most = Math.max(...items.map(({ amount }) => amount));
    items.forEach(({ key, name, note, amount }, rank) => {
      const row = rows.get(key) ?? parent.appendChild(template.cloneNode(true) as HTMLElement);
      rows.set(key, row);
      row.style.cssText = `--rank: ${rank}; --share: ${(100 * amount) / most}%`;
      element('span', row).textContent = name;
      element('small', row).textContent = note;
      element('b', row).textContent = money(amount);
    });
  };
}
