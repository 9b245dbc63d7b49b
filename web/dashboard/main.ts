import { watch, watchRows } from './live.ts';
import { barChart, count, element, type Item, list, money, ticker } from './widgets.ts';
import './load.ts';
import './style.css';

type Sales = { revenue: string; orders: number };
type Sold = { productId: number; product: { name: string } | null };
type Order = Sold & { id: string; ts: string; region: string; amount: string };

const ROWS = 6;
const time = (iso: string, timeStyle: 'short' | 'medium'): string =>
  new Date(iso).toLocaleTimeString('en-GB', { timeStyle });
const nameOf = ({ product, productId }: Sold): string => product?.name ?? `Product ${productId}`;

const showMinutes = barChart(element('#minutes'));
watchRows<{ minute: string; revenue: string }>(
  element('#minutes'),
  { field: 'salesPerMinuteUpdates', key: 'minute', select: 'revenue' },
  (rows) =>
    showMinutes(
      rows.map((row) => time(row.minute, 'short')),
      rows.map((row) => +row.revenue),
    ),
);

const ranked = (key: unknown, name: string, { orders, revenue }: Sales): Item => ({
  key,
  name,
  note: `${count(orders)} ${orders === 1 ? 'order' : 'orders'}`,
  amount: +revenue,
});

const showRevenue = ticker(element('#revenue'));
const showRegions = list(element('#regions'));
void watch<{ data: { total: Sales; regions: (Sales & { region: string })[] } }>(
  [element('#total'), element('#regions')],
  'saleUpdates { stale data { total { revenue orders } regions { region revenue orders } } }',
  ({ data: { total, regions } }) => {
    showRevenue(+total.revenue);
    element('#orders').textContent = count(total.orders);
    element('#average').textContent = money(+total.revenue / (total.orders || 1));
    showRegions(regions.map((row) => ranked(row.region, row.region, row)));
  },
);

const showProducts = list(element('#products'));
watchRows<Sales & Sold>(
  element('#products'),
  {
    field: `topProductsUpdates(limit: ${ROWS})`,
    key: 'productId',
    select: 'revenue orders product { name }',
  },
  (rows) => showProducts(rows.map((row) => ranked(row.productId, nameOf(row), row))),
);

const showOrders = list(element('#feed'));
let orders: Order[] = [];
void watch<{ data: Order[] }>(
  [element('#feed')],
  `bigOrdersUpdates(last: ${ROWS}) { stale data { id ts region amount productId product { name } } }`,
  ({ data: batch }) => {
    // After a reconnect, `last` brings some rows again.
    const byId = new Map([...orders, ...batch].map((order) => [order.id, order]));
    orders = [...byId.values()].sort((a, b) => b.ts.localeCompare(a.ts)).slice(0, ROWS);
    showOrders(
      orders.map((order) => ({
        key: order.id,
        name: nameOf(order),
        note: `${time(order.ts, 'medium')} · ${order.region}`,
        amount: +order.amount,
      })),
    );
  },
);
