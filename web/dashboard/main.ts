import { watchFeed, watchLive } from 'livehouse/client';
import { openSocket, show } from './live.ts';
import { barChart, count, element, type Item, list, money, ticker } from './widgets.ts';
import './load.ts';
import './style.css';

type Sales = { revenue: string; orders: number };
type Region = Sales & { region: string };
type Sold = { productId: number; product: { name: string } | null };
type Order = Sold & { id: string; ts: string; region: string; amount: string };

const ROWS = 6;
const socket = openSocket();
const options = { pauseWhenHidden: true };

const time = (iso: string, timeStyle: 'short' | 'medium'): string =>
  new Date(iso).toLocaleTimeString('en-GB', { timeStyle });
const nameOf = ({ product, productId }: Sold): string => product?.name ?? `Product ${productId}`;
const diffsOf = (key: string, fields: string): string =>
  `{ version baseVersion upserts { ${key} ${fields} } deletes { ${key} } order { ${key} } }`;
const ranked = (key: unknown, name: string, { orders, revenue }: Sales): Item => ({
  key,
  name,
  note: `${count(orders)} ${orders === 1 ? 'order' : 'orders'}`,
  amount: +revenue,
});

/** The regions that do not fit share the last row, so that the list adds up to the total. */
function rankRegions(regions: readonly Region[]): Item[] {
  const others = regions.length > ROWS ? regions.slice(ROWS - 1) : [];
  const named = regions
    .slice(0, regions.length - others.length)
    .map((row) => ranked(row.region, row.region, row));
  const sum = (field: keyof Sales): number => others.reduce((total, row) => total + Number(row[field]), 0);
  const rest = ranked(null, `${others.length} others`, {
    revenue: `${sum('revenue')}`,
    orders: sum('orders'),
  });
  return others.length > 0 ? [...named, rest] : named;
}

const drawRevenue = ticker(element('#revenue'));
const drawRegions = list(element('#regions'));
show(
  [element('#total'), element('#regions')],
  watchLive<{ sale: { total: Sales; regions: Region[] } }>(
    socket,
    'subscription { sale { total { revenue orders } regions { region revenue orders } } }',
    options,
  ),
  ({ total, regions }) => {
    drawRevenue(+total.revenue);
    element('#orders').textContent = count(total.orders);
    element('#average').textContent = money(+total.revenue / (total.orders || 1));
    drawRegions(rankRegions(regions));
  },
);

const drawMinutes = barChart(element('#minutes'));
show(
  [element('#minutes')],
  watchLive<{ rows: { minute: string; revenue: string }[] }>(
    socket,
    `subscription { salesPerMinuteUpdates ${diffsOf('minute', 'revenue')} }`,
    options,
  ),
  (rows) =>
    drawMinutes(
      rows.map((row) => time(row.minute, 'short')),
      rows.map((row) => +row.revenue),
    ),
);

const drawProducts = list(element('#products'));
show(
  [element('#products')],
  watchLive<{ rows: (Sales & Sold)[] }>(
    socket,
    `subscription { topProductsUpdates(limit: ${ROWS}) ${diffsOf('productId', 'revenue orders product { name }')} }`,
    options,
  ),
  (rows) => drawProducts(rows.map((row) => ranked(row.productId, nameOf(row), row))),
);

const drawOrders = list(element('#feed'));
show(
  [element('#feed')],
  // Only the latest orders matter here, so after a lost connection it asks for those, and does not catch up.
  watchFeed<{ rows: Order[] }>(
    socket,
    `subscription { bigOrders(last: ${ROWS}) { id ts region amount productId product { name } } }`,
    { ...options, resume: false, keep: ROWS },
  ),
  (orders) =>
    drawOrders(
      orders.toReversed().map((order) => ({
        key: order.id,
        name: nameOf(order),
        note: `${time(order.ts, 'medium')} · ${order.region}`,
        amount: +order.amount,
      })),
    ),
);
