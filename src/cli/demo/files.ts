import { fileURLToPath } from 'node:url';
import { builtPages } from '../../transport/pages.ts';

export const DEMO_SCHEMA = fileURLToPath(new URL('../../../schema/demo', import.meta.url));

export const DEMO_PAGES = builtPages('/', 'dashboard');

/** Large enough to stand out in every panel of the dashboard. */
export const DEMO_INSERT = "INSERT INTO orders (region, product_id, amount) VALUES ('Oceania', 12, 250000)";
